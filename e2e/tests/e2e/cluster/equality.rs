//! For the same repositories, 3 × 2 cells answer as one does.

use anyhow::{Result, ensure};
use codeindex_e2e::{
    cluster::{Endpoint, Org, TOKEN},
    local::call,
    programs::eventually,
};
use rand::{SeedableRng, rngs::StdRng};
use serde_json::json;

use super::scenario_alone;
use crate::random_calls::{REPOS, commit_to, compare, configure};

const OWNERS: [&str; 3] = ["pay", "web", "ops"];

#[test]
fn six_cells_give_the_answers_of_one_with_every_tool() {
    scenario_alone(|namespace| {
        let (org, mut repos) = (Org::create(namespace)?, Vec::new());
        let knowledge = commit_to(|path| org.local_repo(path).inspect(|repo| repos.push(repo.clone())))?;
        for owner in OWNERS {
            org.gitea.create_org(owner)?;
            org.gitea.create_team(owner, "members", &["repo.issues"], &[&org.reader], &[])?;
        }
        for (path, repo) in REPOS.iter().zip(&repos) {
            org.gitea.import_repo(path, &repo.path)?;
            org.gitea.add_reader(path, &org.reader)?;
        }
        for (name, partitions, replicas) in [("one", 1, 1), ("six", 3, 2)] {
            let mut index = org.index(name);
            let spec = &mut index["spec"];
            configure(spec);
            (spec["partitions"], spec["replicas"]) = (json!(partitions), json!(replicas));
            spec["sources"][0]["owners"] = json!(OWNERS);
            namespace.apply(&index)?;
        }
        ["one", "six"].into_iter().try_for_each(|name| namespace.wait_ready(name))?;

        let of_cell = |cell| Endpoint::of_service(&namespace.cluster, &namespace.name, &format!("six-{cell}"), 8080);
        let cells: Vec<_> =
            ["0-0", "1-0", "2-0", "0-1", "1-1", "2-1"].into_iter().map(of_cell).collect::<Result<_>>()?;
        let one = namespace.endpoint("one")?;
        for endpoint in cells.iter().chain([&one]) {
            eventually(|| {
                let answer =
                    call(&endpoint.http, &endpoint.url(), TOKEN, "search_semantic", json!({"query": "charge"}))?;
                ensure!(!answer.is_error && !answer.text.contains("Note:"), "{}", answer.text);
                Ok(())
            })?;
        }

        let mut turns = cells.iter().cycle();
        let actual = |tool: &str, arguments| {
            let cell = turns.next().unwrap();
            call(&cell.http, &cell.url(), TOKEN, tool, arguments)
        };
        compare(&mut StdRng::seed_from_u64(11), &knowledge, 48, actual, &one.url())?.assert_for_every_tool();
        Ok(())
    });
}
