//! The search Deployment and the Services in front of it.

use codeindex_crds::Requirements;
use kube::ResourceExt;
use serde_json::{Value, json};

use super::{
    CELL_LABEL, COMPONENT_LABEL, Cell, Child, INDEX_LABEL, Id, Kind, PEER, SEARCH,
    pod::{self, DATA, SECRETS, mount, read_only_mount},
    resources::{self, with_defaults},
    with_revision,
};

pub const SERVER_CONTAINER: &str = "server";
pub const PORT: u16 = codeindex_crds::Cell::PORT;
pub const METRICS_PORT: u16 = 9090;
const ZOEKT_ADDRESS: &str = "127.0.0.1:6070";
/// How the server has Zoekt restarted. The containers of a pod share this folder.
const STUCK_MARK: &str = "/dev/shm/zoekt-is-stuck";
const PEER_FOLDER: &str = "/peer";

impl Cell<'_> {
    pub fn service(&self) -> Child {
        let spec = json!({
            "selector": {INDEX_LABEL: self.index.name_any(), COMPONENT_LABEL: SEARCH},
            "ports": [
                {"name": "http", "port": PORT, "targetPort": "http", "appProtocol": "http"},
                {"name": "metrics", "port": METRICS_PORT, "targetPort": "metrics", "appProtocol": "http"},
            ],
        });
        self.child(self.id(Kind::Service), SEARCH, json!({"spec": spec}))
    }

    /// How other cells reach this one. It refuses connections while no pod is ready, so they try the next replica.
    pub fn peer_service(&self) -> Child {
        let spec = json!({
            "selector": {CELL_LABEL: self.name, COMPONENT_LABEL: SEARCH},
            "ports": [{"name": "http", "port": PORT, "targetPort": "http", "appProtocol": "http"}],
        });
        self.child(Id::new(Kind::Service, &self.name), PEER, json!({"spec": spec}))
    }

    pub fn deployment(&self, template: Value, replicas: u32) -> Child {
        let spec = json!({
            "replicas": replicas,
            "revisionHistoryLimit": 1,
            "selector": {"matchLabels": {CELL_LABEL: self.name, COMPONENT_LABEL: SEARCH}},
            "strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}},
            "template": template,
        });
        self.child(self.id(Kind::Deployment), SEARCH, json!({"spec": spec}))
    }

    /// Of the spec, only the names of Secrets and how pods run are in it, so no other edit restarts a search pod.
    pub fn server_template(&self, account_uid: &str) -> Value {
        let (mut volumes, secret_mounts) = pod::secrets(self.index.server_secrets());
        // A sole cell has it too, so that scaling restarts nothing.
        let token = json!({"audience": self.index.peer_audience(), "path": "token", "expirationSeconds": 3600});
        volumes.push(json!({"name": "peer", "projected": {"sources": [{"serviceAccountToken": token}]}}));
        let given = self.index.spec.resources.unwrap_or_default();
        let of_server = with_defaults(given.server, resources::SERVER);
        let init = self.container("init", &["codeindex", "init", "--data", DATA], of_server, vec![mount("data", DATA)]);
        let spec = json!({
            "serviceAccountName": self.name,
            "initContainers": [init, self.zoekt(with_defaults(given.zoekt, resources::ZOEKT))],
            "containers": [self.server(of_server, secret_mounts)],
        });
        let mut template = self.template(SEARCH, spec, volumes);
        // A pod serves one CodeIndex, not a later namesake, and its token dies with the account that it was made for.
        template["metadata"]["annotations"]["codeindex.dev/index-uid"] = self.index.uid().into();
        template["metadata"]["annotations"]["codeindex.dev/account-uid"] = account_uid.into();
        with_revision(template)
    }

    /// A sidecar, so that it outlives the server's last request.
    fn zoekt(&self, resources: Requirements) -> Value {
        let shards = format!("{DATA}/shards");
        let command = ["zoekt-webserver", "-index", &shards, "-listen", ZOEKT_ADDRESS, "-html=false"];
        let mut container = self.container("zoekt", &command, resources, vec![read_only_mount("data", DATA)]);
        container["restartPolicy"] = "Always".into();
        // It would go on watching a folder that was deleted, and find each new shard up to a minute late.
        container["workingDir"] = shards.as_str().into();
        let is_well =
            json!({"command": ["sh", "-c", format!("test /proc/1/cwd -ef {shards} && test ! -e {STUCK_MARK}")]});
        container["livenessProbe"] = json!({"exec": is_well, "timeoutSeconds": 10, "failureThreshold": 3});
        // Go does not see the limit by itself, and would let garbage grow past it.
        let heap = resources.limits.and_then(|limits| limits.memory).map(|limit| limit.bytes() / 5 * 4);
        // Zoekt runs one search at a time for each core that it may use. With one, a slow search would stop all others.
        let cores = resources.limits.and_then(|limits| limits.cpu).filter(|limit| limit.millis() < 2000).map(|_| 2);
        let variable = |name, value: Option<u64>| Some(json!({"name": name, "value": value?.to_string()}));
        let variables = [variable("GOMEMLIMIT", heap), variable("GOMAXPROCS", cores)].into_iter().flatten();
        container["env"] = json!(Some(variables.collect::<Vec<_>>()).filter(|variables| !variables.is_empty()));
        container
    }

    fn server(&self, resources: Requirements, mut mounts: Vec<Value>) -> Value {
        mounts.extend([read_only_mount("peer", PEER_FOLDER), read_only_mount("data", DATA)]);
        mounts.push(json!({"name": "data", "mountPath": format!("{DATA}/inbox"), "subPath": "inbox"}));
        let (listen, metrics) = (format!("--listen=0.0.0.0:{PORT}"), format!("--metrics=0.0.0.0:{METRICS_PORT}"));
        let command = ["codeindex", "serve", &listen, &metrics];
        let mut container = self.container(SERVER_CONTAINER, &command, resources, mounts);
        // Variables rather than flags, so that `kubectl exec … codeindex explain` finds them too.
        container["env"] = json!([
            {"name": "CODEINDEX_INDEX", "value": self.index.name_any()},
            {"name": "CODEINDEX_NAMESPACE", "value": self.index.namespace()},
            {"name": "CODEINDEX_CELL", "value": self.own.place},
            {"name": "CODEINDEX_PEER_TOKEN", "value": format!("{PEER_FOLDER}/token")},
            {"name": "CODEINDEX_DATA", "value": DATA},
            {"name": "CODEINDEX_SECRETS", "value": SECRETS},
            {"name": "CODEINDEX_ZOEKT", "value": ZOEKT_ADDRESS},
            {"name": "CODEINDEX_STUCK_MARK", "value": STUCK_MARK},
            {"name": "CODEINDEX_POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}},
        ]);
        container["ports"] =
            json!([{"name": "http", "containerPort": PORT}, {"name": "metrics", "containerPort": METRICS_PORT}]);
        // Not /readyz: that waits for a pass after each edit of the sources, and would take the Service down meanwhile.
        let loaded = json!({"path": "/healthz", "port": "http"});
        container["readinessProbe"] =
            json!({"httpGet": loaded, "periodSeconds": 1, "timeoutSeconds": 5, "failureThreshold": 10});
        container["livenessProbe"] = json!({"tcpSocket": {"port": "http"}, "timeoutSeconds": 5, "failureThreshold": 6});
        // Requests keep arriving until every node has heard that the pod is going.
        container["lifecycle"] = json!({"preStop": {"sleep": {"seconds": 3}}});
        container
    }
}
