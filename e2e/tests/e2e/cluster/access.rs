use codeindex_e2e::{
    cluster::{Namespace, TOKEN},
    local::post_call,
    programs::eventually,
};
use serde_json::json;

use super::{NAME, SEARCH_PODS, add, scenario, small_org, wait_until_served};

const NONE: [&str; 0] = [];

#[test]
fn a_service_account_needs_our_audience_and_a_grant() {
    scenario(|namespace| {
        let (org, mut index) = small_org(namespace)?;
        org.repo("web")?;
        let to = json!({"serviceAccount": format!("{}/reviewer", namespace.name)});
        add(&mut index["spec"]["access"]["grants"], json!({"to": to, "repos": [org.served("web")]}));
        namespace.apply(&index)?;
        namespace.kubectl("create serviceaccount reviewer")?;
        namespace.kubectl("create serviceaccount other")?;
        namespace.wait_ready(NAME)?;

        let token_for = |audience: &str| namespace.kubectl(&format!("create token reviewer --audience={audience}"));
        let reviewer = token_for(&format!("codeindex.dev/indexes/{}/{NAME}", namespace.name))?;
        namespace.wait_for_files(NAME, &reviewer, "hello", &[org.served("web main.rs")])?;
        let endpoint = namespace.endpoint(NAME)?;
        endpoint.expect_files(&namespace.kubectl("create token other --audience=codeindex")?, "hello", &NONE)?;
        endpoint.expect_files(&token_for("codeindex")?, "hello", &[org.served("web main.rs")])?;
        let for_a_namesake = token_for(&format!("codeindex.dev/indexes/elsewhere/{NAME}"))?;
        for token in [for_a_namesake, namespace.kubectl("create token reviewer")?] {
            assert_eq!(post_call(&endpoint.http, &endpoint.url(), &token, "list_repos", json!({}))?.status(), 401);
        }

        let explain = |repo| {
            let caller = format!("serviceAccount={}/reviewer", namespace.name);
            namespace.kubectl(&format!("exec deployment/acme-0-0 -c server -- codeindex explain {repo} --as {caller}"))
        };
        assert!(explain("web")?.contains("is visible to"));
        assert!(explain("api").unwrap_err().to_string().contains("exit code 1"));

        let may =
            |account: &str, action: &str| namespace.kubectl(&format!("auth can-i {action} --as={account}")).is_ok();
        let server = format!("system:serviceaccount:{}:acme-0-0", namespace.name);
        let operator = "system:serviceaccount:codeindex:codeindex-operator";
        assert!(may(&server, "patch configmaps/acme-0-0") && may(operator, "create jobs"));
        for action in ["patch configmaps/other", "create configmaps", "patch codeindexes/acme", "get codeindexes/other"]
        {
            assert!(!may(&server, action), "{action}");
        }
        for action in ["get secrets", "list secrets", "create pods --subresource=exec", "patch codeindexes"] {
            assert!(!may(&server, action) && !may(operator, action), "{action}");
        }
        Ok(())
    });
}

#[test]
fn a_grant_is_removed_even_by_an_edit_that_is_wrong_elsewhere() {
    scenario(|namespace| {
        let leaver = "the-token-of-somebody-who-has-left";
        let (org, mut index) = small_org(namespace)?;
        namespace.secret("leaver", leaver)?;
        add(&mut index["spec"]["access"]["tokens"], json!({"name": "leaver", "secretRef": {"name": "leaver"}}));
        let mut edited = index.clone();
        add(&mut index["spec"]["access"]["grants"], json!({"to": {"token": "leaver"}, "repos": ["**"]}));
        namespace.apply(&index)?;
        wait_until_served(namespace, &org, NAME)?;
        namespace.wait_for_files(NAME, leaver, "hello", &[org.served("api main.rs")])?;
        let pods = namespace.names(SEARCH_PODS)?;

        // No new pod can start, so it is the running server that narrows.
        namespace.kubectl("create quota no-pods --hard=pods=0")?;
        let broken = json!({"name": "broken", "gitea": {"url": org.gitea.url()}, "include": ["("]});
        add(&mut edited["spec"]["sources"], broken);
        add(&mut edited["spec"]["access"]["tokens"], json!({"name": "new", "secretRef": {"name": "absent"}}));
        namespace.apply(&edited)?;
        let endpoint = namespace.endpoint(NAME)?;
        eventually(|| endpoint.expect_files(leaver, "hello", &NONE))?;
        endpoint.expect_files(TOKEN, "hello", &[org.served("api main.rs")])?;
        assert_eq!(namespace.names(SEARCH_PODS)?, pods);

        let stalled = namespace.wait_for(NAME, "Stalled=True InvalidSpec", "spec.sources[1].include[0]")?;
        assert_eq!(Namespace::kstatus(&stalled)?, "Failed");
        Ok(())
    });
}
