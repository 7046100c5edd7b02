//! Downloads one debug file from the servers into the cache.

use std::env;
use std::fs::File;
use std::io::{self, Read};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use ureq::Agent;
use ureq::tls::{Certificate, TlsConfig};

use super::cache::Entry;
use crate::stacks::files::elf::Elf;
use crate::stacks::native::debug_file::{has_build_id, hex, supplement_link};

const MAX_SIZE: u64 = 4 << 30;
const DEFAULT_TIMEOUT_S: u64 = 90;

/// The servers that `DEBUGINFOD_URLS` lists.
pub(super) fn servers() -> Vec<String> {
    parse_servers(&env::var("DEBUGINFOD_URLS").unwrap_or_default())
}

/// rtrace cannot check IMA signatures, so it leaves out the servers for which the list demands that.
fn parse_servers(list: &str) -> Vec<String> {
    let mut needs_signature = false;
    let server = |word: &str| {
        if let Some(policy) = word.strip_prefix("ima:") {
            needs_signature = policy == "enforcing";
            return None;
        }
        let scheme = if word.contains("://") { "" } else { "http://" };
        (!needs_signature).then(|| format!("{scheme}{}", word.trim_end_matches('/')))
    };
    list.split_whitespace().filter_map(server).collect()
}

/// In these variables, 0 means that there is no limit.
fn setting(name: &str) -> Option<u64> {
    env::var(name).ok()?.trim().parse().ok()
}

pub(super) struct Client {
    agent: Agent,
    max_size: u64,
}

impl Client {
    pub(super) fn new() -> Self {
        let roots = rustls_native_certs::load_native_certs().certs;
        let roots = roots
            .iter()
            .map(|root| Certificate::from_der(root).to_owned());
        #[expect(
            deprecated,
            reason = "the other provider, aws-lc, takes minutes to build"
        )]
        let ciphers = rustls::crypto::ring::default_provider();
        let tls = TlsConfig::builder()
            .unversioned_rustls_crypto_provider(Arc::new(ciphers))
            .root_certs(roots.into());
        let seconds = setting("DEBUGINFOD_TIMEOUT").unwrap_or(DEFAULT_TIMEOUT_S);
        let timeout = (seconds > 0).then(|| Duration::from_secs(seconds.min(u32::MAX.into())));
        let config = Agent::config_builder()
            .tls_config(tls.build())
            .user_agent(concat!("rtrace/", env!("CARGO_PKG_VERSION")))
            .timeout_connect(timeout)
            .timeout_per_read(timeout);
        let max_size = setting("DEBUGINFOD_MAXSIZE").filter(|&size| size > 0);
        Self {
            agent: config.build().new_agent(),
            max_size: max_size.map_or(MAX_SIZE, |size| size.min(MAX_SIZE)),
        }
    }

    /// Whether a server had the file.
    pub(super) fn fetch(&self, build_id: &[u8]) -> Result<bool> {
        self.fetch_then(build_id, |file| {
            // The file into which dwz moved a part of this one must be there before it is read.
            let link = Elf::parse(file).and_then(|debug| supplement_link(&debug));
            match link.filter(|(_, id)| super::cached(id).is_none()) {
                Some((_, id)) => self.fetch_then(&id, |_| Ok(())).map(drop),
                None => Ok(()),
            }
        })
    }

    fn fetch_then(
        &self,
        build_id: &[u8],
        before_storing: impl FnOnce(&File) -> Result<()>,
    ) -> Result<bool> {
        let entry = Entry::of(build_id).context("there is no cache; set DEBUGINFOD_CACHE_PATH")?;
        if entry.is_recent_miss() {
            return Ok(false);
        }
        let cannot_write = || format!("cannot write {:?}", entry.path());
        let mut failure = None;
        for server in servers() {
            let draft = entry.draft().with_context(cannot_write)?;
            match self.download(&server, build_id, &draft) {
                Ok(true) => {
                    before_storing(&draft)?;
                    return entry
                        .store(&draft)
                        .with_context(cannot_write)
                        .map(|()| true);
                }
                Ok(false) => {}
                Err(error) => failure = failure.or(Some(error.context(server))),
            }
        }
        failure.map_or(Ok(()), Err)?;
        let empty = entry.draft();
        empty
            .and_then(|empty| entry.store(&empty))
            .with_context(cannot_write)?;
        Ok(false)
    }

    fn download(&self, server: &str, build_id: &[u8], mut to: &File) -> Result<bool> {
        let url = format!("{server}/buildid/{}/debuginfo", hex(build_id));
        let body = match self.agent.get(url).call() {
            Err(ureq::Error::StatusCode(404)) => return Ok(false),
            response => response?.into_body(),
        };
        let size = match body.content_length() {
            Some(stated) if stated > self.max_size => stated,
            _ => io::copy(&mut body.into_reader().take(self.max_size + 1), &mut to)?,
        };
        ensure!(
            size <= self.max_size,
            "the file is over the limit of {} bytes",
            self.max_size
        );
        ensure!(
            has_build_id(to, build_id),
            "it sent something other than the debug file"
        );
        Ok(true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn servers_are_read_as_people_list_them() {
        let list = " https://a.test/ \tb.test:8002\nima:enforcing https://c.test ima:ignore http://d.test/x ";
        assert_eq!(
            parse_servers(list),
            ["https://a.test", "http://b.test:8002", "http://d.test/x"]
        );
        assert_eq!(parse_servers(" "), [""; 0]);
    }
}
