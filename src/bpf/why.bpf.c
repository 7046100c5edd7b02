/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The failure mode. The loader keeps the programs of one engine. */

#include "why/probes.h"
#include "why/pt.h"
