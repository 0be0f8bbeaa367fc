//! `refresh_repo`: lets an agent search what it has just pushed.

use codeindex_search::repos;

use super::{
    Call, Failure, Outcome, Tool,
    page::{Page, Summary},
    params::{Args, ONE_REPO},
};
use crate::refresh::{PATIENCE, Refreshed};

pub(super) const TOOL: Tool = Tool {
    name: "refresh_repo",
    description: "Fetch one repository from its host now, such as after you pushed. Returns when its head is \
        searchable, or says \"queued\" after 20 s.",
    params: &[ONE_REPO],
    read_only: false,
    run: |args, call| Box::pin(run(args, call)),
};

async fn run(args: &Args, call: &Call) -> Outcome {
    let page = Page::new(args, call)?;
    let repo = repos::one(&call.scope, args.required("repo"))?;
    let name = repo.name();
    let refresher = call.refresher.as_ref().ok_or_else(|| Failure("This server does not index anything.".into()))?;
    let refreshed = refresher.refresh(repo.repo(), call.fanout.as_deref()).await;
    let summary = match refreshed
        .ok_or_else(|| Failure("The refresh cannot be queued; the server's log says why.".into()))?
    {
        Refreshed::Current(now) => match now.index.as_ref().and_then(|index| index.refs.first()) {
            Some(head) => format!("{} is up to date: {} is at {:.7}.", now.name(), head.short_name(), head.commit),
            None => format!("{} is up to date, and has no commits.", now.name()),
        },
        Refreshed::Queued => {
            let waited = PATIENCE.as_secs();
            let failing = if repo.repo().error.is_some() { " Its last sync failed; list_repos says why." } else { "" };
            format!("Refresh of {name} is queued: not searchable within {waited} s. Call again to wait more.{failing}")
        }
        Refreshed::Suspended => format!("Refresh of {name} is queued, but the operator has suspended syncing."),
        Refreshed::Failed => return Err(Failure(format!("The sync of {name} failed; list_repos says why."))),
        Refreshed::Gone => return Err(Failure(format!("{name} is no longer among the repositories you can search."))),
    };
    let mut answer = page.finish(|_| Summary::last(&summary));
    // Not through `Page::about`, whose caveat would be the one from before the refresh.
    answer.repos.push(name.to_owned());
    Ok(answer)
}
