/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The tracer's kernel side. */

#include "core/iterators.h"
#include "core/probes.h"
#include "core/signals.h"
#include "follower_programs.h"
#include "operations/connect.h"
