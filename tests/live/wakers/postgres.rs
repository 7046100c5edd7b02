//! The cookbook's recipe, on a real PostgreSQL.

use std::fs;

use crate::support::{assert_line, cannot_run, repository, shell};

const RECIPE: &str = "rtrace --wakers --duration 100 -p $PID";

#[test]
fn a_session_is_slow_because_another_holds_its_row() {
    let cookbook = fs::read_to_string(repository().join("docs/cookbook.md")).unwrap();
    assert!(cookbook.contains(RECIPE));
    let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten();
    let mut folders = versions.flatten().map(|version| version.path().join("bin"));
    let Some(programs) = folders.find(|folder| folder.join("initdb").exists()) else {
        return cannot_run("Debian's PostgreSQL is not installed");
    };
    // The server listens on no port. Its own check for deadlocks would be one more wake-up.
    let script = format!(
        r#"PATH={programs}:$PATH
        unset "${{!PG@}}"
        export PGHOST=$PWD PGUSER=tester PGDATABASE=postgres LC_ALL=C
        as_nobody initdb --no-sync --auth trust --username tester data >/dev/null
        as_nobody postgres -D data -k "$PWD" -c listen_addresses= -c fsync=off -c autovacuum=off \
            -c shared_buffers=1MB -c deadlock_timeout=1h 2>server & server=$!
        wait_for 'ready to accept' server
        sql() {{ psql -XAtq "$@"; }}
        sql -c 'create table account as select 0 as balance'

        mkfifo to_holder to_waiter
        sql <to_holder >holder & exec 3>to_holder
        sql <to_waiter >waiter 3>&- & exec 4>to_waiter
        echo 'begin; update account set balance = 1 returning pg_backend_pid();' >&3
        wait_for . holder
        # Statistics that are left pending would set a timer, which ends the wait early.
        echo 'select pg_backend_pid() from pg_stat_force_next_flush();' >&4
        wait_for . waiter; PID=$(<waiter)

        rtrace() {{ start_tracing -o trace "$@" 3>&- 4>&-; }}
        {RECIPE}
        echo "update account set balance = 2 returning 'updated';" >&4
        until [ "$(sql -c "select pg_blocking_pids($PID)")" = "{{$(<holder)}}" ]; do sleep 0.01; done
        until [[ $(</proc/$PID/syscall) != running && $(</proc/$PID/wchan) == *poll* ]]; do sleep 0.01; done
        # This makes the wait long enough for --duration.
        sleep 0.1
        echo 'commit;' >&3
        wait_for updated waiter
        exec 3>&- 4>&-
        wait $tracer
        kill -INT "$(head -1 data/postmaster.pid)"; wait $server
        cat holder trace"#,
        programs = programs.display()
    );
    let text = shell(&script).success().stdout;
    let (holder, trace) = text.split_once('\n').unwrap();
    assert_line(
        trace,
        &format!("epoll_`*` = 1 (woken by postgres/{holder} in kill`*`"),
    );
}
