//! The search Deployment and the Service in front of it.

use kube::ResourceExt;
use serde_json::{Value, json};

use super::{
    CELL_LABEL, COMPONENT_LABEL, Cell, Child, INDEX_LABEL, Kind, SEARCH,
    pod::{self, DATA, Requests, SECRETS, mount, read_only_mount},
    with_revision,
};

pub const SERVER_CONTAINER: &str = "server";
const PORT: u16 = 8080;
const ZOEKT_ADDRESS: &str = "127.0.0.1:6070";
const SERVER_REQUESTS: Requests = Requests { cpu: "25m", memory: "64Mi" };
const ZOEKT_REQUESTS: Requests = Requests { cpu: "50m", memory: "128Mi" };

impl Cell<'_> {
    pub fn service(&self) -> Child {
        let spec = json!({
            "selector": {INDEX_LABEL: self.index.name_any(), COMPONENT_LABEL: SEARCH},
            "ports": [{"name": "http", "port": PORT, "targetPort": "http", "appProtocol": "http"}],
        });
        self.child(self.id(Kind::Service), SEARCH, json!({"spec": spec}))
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

    /// Of the spec, only the names of Secrets are in it, so no other edit restarts a search pod.
    pub fn server_template(&self, account_uid: &str) -> Value {
        let (volumes, secret_mounts) = pod::secrets(self.index.server_secrets());
        let init = ["codeindex", "init", "--data", DATA];
        let spec = json!({
            "serviceAccountName": self.name,
            "initContainers": [self.container("init", &init, &SERVER_REQUESTS, vec![mount("data", DATA)]), self.zoekt()],
            "containers": [self.server(secret_mounts)],
        });
        let mut template = self.template(SEARCH, spec, volumes);
        // A pod serves one CodeIndex, not a later namesake, and its token dies with the account that it was made for.
        template["metadata"]["annotations"] =
            json!({"codeindex.dev/index-uid": self.index.uid(), "codeindex.dev/account-uid": account_uid});
        with_revision(template)
    }

    /// A sidecar, so that it outlives the server's last request.
    fn zoekt(&self) -> Value {
        let shards = format!("{DATA}/shards");
        let command = ["zoekt-webserver", "-index", &shards, "-listen", ZOEKT_ADDRESS, "-html=false"];
        let mut container = self.container("zoekt", &command, &ZOEKT_REQUESTS, vec![read_only_mount("data", DATA)]);
        container["restartPolicy"] = "Always".into();
        container
    }

    fn server(&self, mut mounts: Vec<Value>) -> Value {
        mounts.push(read_only_mount("data", DATA));
        mounts.push(json!({"name": "data", "mountPath": format!("{DATA}/inbox"), "subPath": "inbox"}));
        let (report, listen) = (format!("--report={}", self.name), format!("--listen=0.0.0.0:{PORT}"));
        let command = ["codeindex", "serve", &report, &listen];
        let mut container = self.container(SERVER_CONTAINER, &command, &SERVER_REQUESTS, mounts);
        // Variables rather than flags, so that `kubectl exec … codeindex explain` finds them too.
        container["env"] = json!([
            {"name": "CODEINDEX_INDEX", "value": self.index.name_any()},
            {"name": "CODEINDEX_NAMESPACE", "value": self.index.namespace()},
            {"name": "CODEINDEX_DATA", "value": DATA},
            {"name": "CODEINDEX_SECRETS", "value": SECRETS},
            {"name": "CODEINDEX_ZOEKT", "value": ZOEKT_ADDRESS},
            {"name": "CODEINDEX_POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}},
        ]);
        container["ports"] = json!([{"name": "http", "containerPort": PORT}]);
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
