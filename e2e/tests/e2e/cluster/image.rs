//! The image holds only a few files, so each program in it must be seen to work.

use std::{
    io,
    net::{IpAddr, Shutdown, SocketAddr, TcpListener, TcpStream},
    thread,
};

use anyhow::Result;
use codeindex_crds::HostKind;
use codeindex_e2e::{
    cluster::{Org, TOKEN},
    local::call,
    repo::Repo,
    standin::{BOT, StandIn, network::Proxy, sshd::Sshd},
};
use serde_json::{Map, json};
use url::Url;

use super::{NAME, scenario};

/// Lets pods reach the loopback server at `url`, for as long as the tests run.
fn relay(ip: IpAddr, url: &str) -> Result<SocketAddr> {
    let target = Url::parse(url)?.socket_addrs(|| None)?[0];
    let listener = TcpListener::bind((ip, 0))?;
    let address = listener.local_addr()?;
    let pipe = |mut from: TcpStream, mut to: TcpStream| {
        thread::spawn(move || io::copy(&mut from, &mut to).and(to.shutdown(Shutdown::Write)));
    };
    thread::spawn(move || -> io::Result<()> {
        loop {
            let (client, server) = (listener.accept()?.0, TcpStream::connect(target)?);
            pipe(client.try_clone()?, server.try_clone()?);
            pipe(server, client);
        }
    });
    Ok(address)
}

#[test]
fn the_image_fetches_over_https_and_ssh_as_any_user_and_its_server_runs_ctags() {
    scenario(|namespace| {
        let ip = namespace.cluster.host_ip;
        let host = StandIn::start_tls(HostKind::GitLab)?;
        host.repo("acme/api")?.commit(&[("hello.lua", "function hello()\nend\n")])?;
        let proxy = Proxy::start(host.address)?;
        let mut over_https = host.source();
        over_https["name"] = "https".into();
        over_https["proxy"] = format!("http://{}", relay(ip, &proxy.url)?).into();
        over_https["secretRef"] = json!({"name": "keys"});
        over_https["caSecretRef"] = json!({"name": "keys"});

        let (sshd, folder) = (Sshd::start()?, tempfile::tempdir()?);
        Repo::create(folder.path().join("web"))?.commit(&[("hello.txt", "hello")])?;
        let address = relay(ip, &sshd.url(folder.path()))?;
        let git = json!({"url": format!("ssh://git@{address}{}", folder.path().display()), "repos": ["web"]});
        let over_ssh = json!({"name": "ssh", "git": git, "ssh": {"secretRef": {"name": "keys"}}});

        let known_hosts = format!("[{ip}]:{} {}", address.port(), sshd.known_hosts.split_once(' ').unwrap().1);
        let others =
            [("ca.crt", host.ca.clone().unwrap()), ("identity", sshd.identity.clone()), ("known_hosts", known_hosts)];
        let keys: Map<_, _> =
            host.credential(BOT).into_iter().chain(others).map(|(key, value)| (key.into(), value.into())).collect();
        namespace
            .apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "keys"}, "stringData": keys}))?;
        let mut index = Org::create(namespace)?.index(NAME);
        index["spec"]["sources"] = json!([over_https, over_ssh]);
        // As on OpenShift, an id that the image has no entry for.
        index["spec"]["pods"] = json!({"securityContext": {"runAsUser": 1_000_680_000, "runAsGroup": 0}});
        namespace.apply(&index)?;
        namespace.wait_for_files(NAME, TOKEN, "hello", &["https/acme/api hello.lua", "ssh/web hello.txt"])?;

        let endpoint = namespace.endpoint(NAME)?;
        let lua = json!({"repo": "https/acme/api", "path": "hello.lua"});
        let outline = call(&endpoint.http, &endpoint.url(), TOKEN, "file_symbols", lua)?;
        assert!(outline.text.lines().any(|line| line.contains("function") && line.contains("hello")), "{outline:?}");
        Ok(())
    });
}
