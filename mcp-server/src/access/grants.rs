//! What the spec's grants give a caller, out of one list of repositories.

use std::{collections::BTreeSet, sync::Arc};

use codeindex_crds::{Access, CodeIndexSpec, Grant, Problem, Who, exceptions};
use codeindex_volume::{Served, ServedRepo};
use roaring::{MultiOps, RoaringBitmap};

use super::pattern::{MAX_EXPANSIONS, Template, matching, reaches, starting_with};
use crate::auth::Caller;

const REMEMBERED_CALLERS: u64 = 4096;

/// Why a caller gets nothing at all. The text is for the caller.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum ShutOut {
    #[error("Access is denied to {seen} by access.deny.{}", sentences(.notices))]
    Denied { seen: String, notices: Vec<String> },
    #[error("No grant matches {seen}. Ask the operator of this index for one.{}", sentences(.notices))]
    NoGrant { seen: String, notices: Vec<String> },
}

fn sentences(notices: &[String]) -> String {
    notices.iter().map(|notice| format!(" {notice}")).collect()
}

#[derive(Debug, Default)]
pub struct Granted {
    /// Positions in [`Served::repos`].
    pub repos: Arc<RoaringBitmap>,
    /// The sources that the caller may be told about. It follows from the globs, so it betrays no repository.
    pub sources: BTreeSet<String>,
    pub notices: Vec<String>,
}

/// A grant that passed its checks.
struct Rule {
    position: usize,
    grant: Grant,
    repos: Vec<Template>,
    except: Vec<Template>,
    /// What it gives, if that is the same for everyone whom it matches.
    fixed: Option<RoaringBitmap>,
}

/// Stays valid while names and topics do, so a push costs no caller a fresh evaluation.
pub struct Grants {
    access: Access,
    denials: Vec<Who>,
    sources: Vec<String>,
    rules: Vec<Rule>,
    /// Grants and globs that match no repository.
    pub unmatched: Vec<Problem>,
    by_caller: moka::sync::Cache<u64, Result<Arc<Granted>, ShutOut>>,
}

impl Grants {
    pub fn new(spec: &CodeIndexSpec, served: &Served) -> Self {
        let sound = spec.access.grants.iter().enumerate().filter(|(_, grant)| grant.check(&spec.access).is_ok());
        let rules: Vec<_> = sound.map(|(position, grant)| Rule::new(position, grant, served.repos())).collect();
        let by_caller = moka::sync::Cache::builder()
            .max_capacity(REMEMBERED_CALLERS)
            .eviction_policy(moka::policy::EvictionPolicy::lru());
        Self {
            access: spec.access.clone(),
            denials: denials(&spec.access),
            sources: spec.sources.iter().map(|source| source.name.clone()).collect(),
            unmatched: rules.iter().filter_map(|rule| rule.unmatched(served.repos())).collect(),
            rules,
            by_caller: by_caller.build(),
        }
    }

    /// Whether its positions mean the same repositories in `served` as they do in `earlier`, under `spec`.
    pub fn holds_for(&self, spec: &CodeIndexSpec, earlier: &Served, served: &Served) -> bool {
        let is_alike = |a: &ServedRepo, b: &ServedRepo| {
            Arc::ptr_eq(&a.repo, &b.repo)
                || (&a.name, &a.repo.host_id, &a.repo.facts.topics) == (&b.name, &b.repo.host_id, &b.repo.facts.topics)
        };
        self.access == spec.access
            && self.sources.iter().eq(spec.sources.iter().map(|source| &source.name))
            && earlier.repos().len() == served.repos().len()
            && earlier.repos().iter().zip(served.repos()).all(|(a, b)| is_alike(a, b))
    }

    /// `all` is the list of a snapshot that this [holds for](Self::holds_for).
    pub fn of(&self, caller: &Caller, all: &[Arc<ServedRepo>]) -> Result<Arc<Granted>, ShutOut> {
        self.by_caller.get_with(caller.serial(), || self.evaluate(caller, all).map(Arc::new))
    }

    /// The positions in the spec of the grants that give this repository to the caller, or may to some caller.
    pub fn giving(&self, caller: Option<&Caller>, all: &[Arc<ServedRepo>], repo: u32) -> Vec<usize> {
        let only = &all[repo as usize..=repo as usize];
        let gives = |rule: &&Rule| match (caller, &rule.fixed) {
            (Some(caller), _) if !caller.is(&rule.grant.to) => false,
            (None, None) => rule.repos.iter().any(|template| template.may_match(only)),
            _ => rule.globs(caller).is_some_and(|globs| !rule.select(&globs, only).is_empty()),
        };
        self.rules.iter().filter(gives).map(|rule| rule.position).collect()
    }

    fn evaluate(&self, caller: &Caller, all: &[Arc<ServedRepo>]) -> Result<Granted, ShutOut> {
        let mut notices = self.overflow_notices(caller);
        if self.denials.iter().any(|who| caller.may_be(who)) {
            return Err(ShutOut::Denied { seen: caller.describe(), notices });
        }
        let matched: Vec<_> = self.rules.iter().filter(|rule| caller.is(&rule.grant.to)).collect();
        if matched.is_empty() {
            return Err(ShutOut::NoGrant { seen: caller.describe(), notices });
        }
        let (mut repos, mut patterns) = (RoaringBitmap::new(), BTreeSet::new());
        for rule in matched {
            let Some(globs) = rule.globs(Some(caller)) else {
                notices.push(format!(
                    "A grant was not applied: it needs a claim that your token leaves out, or more than \
                     {MAX_EXPANSIONS} combinations of claims."
                ));
                continue;
            };
            match &rule.fixed {
                Some(fixed) => repos |= fixed,
                None => repos |= rule.select(&globs, all),
            }
            patterns.extend(globs.repos);
        }
        notices.dedup();
        let reached = |source: &&String| {
            patterns.iter().any(|pattern| reaches(pattern, source))
                || repos.range_cardinality(starting_with(&format!("{source}/"), all)) > 0
        };
        let sources = self.sources.iter().filter(reached).cloned().collect();
        Ok(Granted { repos: Arc::new(repos), sources, notices })
    }

    /// One for each claim that a rule would read and the issuer left out.
    fn overflow_notices(&self, caller: &Caller) -> Vec<String> {
        let rules = self.rules.iter().filter(|rule| caller.may_be(&rule.grant.to));
        let of_grants = rules.flat_map(|rule| rule.grant.to.claims.keys().chain(rule.claims()));
        let of_denials = self.denials.iter().filter(|who| caller.may_be(who)).flat_map(|who| who.claims.keys());
        let lost: BTreeSet<_> = of_grants.chain(of_denials).filter(|claim| caller.overflows(claim)).collect();
        let notice = |claim| {
            format!(
                "Your token has an overflow marker in place of its {claim:?} claim, as there are too many values, so \
                 no grant can use that claim. Have the issuer send only those assigned to this application."
            )
        };
        lost.into_iter().map(notice).collect()
    }
}

/// `deny`, erring on the side of denial: an entry holds under every name of its issuer, and one whose issuer is
/// misspelt holds its subject or claims against all issuers.
fn denials(access: &Access) -> Vec<Who> {
    let mut denials = access.deny.clone();
    for who in &access.deny {
        let Some(named) = who.issuer.as_deref().map(|name| access.issuer(name)) else { continue };
        let is_specific = who.subject.is_some() || !who.claims.is_empty();
        let meant = access.issuers.iter().filter(|issuer| named.map_or(is_specific, |named| named.url == issuer.url));
        denials.extend(meant.map(|issuer| Who { issuer: Some(issuer.name.clone()), ..who.clone() }));
    }
    denials
}

struct Globs {
    repos: Vec<String>,
    except: Vec<String>,
}

impl Rule {
    fn new(position: usize, grant: &Grant, all: &[Arc<ServedRepo>]) -> Self {
        let templates = |patterns: &[String]| patterns.iter().map(|pattern| Template::new(pattern)).collect();
        let (repos, except) = (templates(&grant.repos), templates(&grant.except));
        let mut rule = Self { position, grant: grant.clone(), repos, except, fixed: None };
        if rule.claims().next().is_none() {
            rule.fixed = rule.globs(None).map(|globs| rule.select(&globs, all));
        }
        rule
    }

    fn claims(&self) -> impl Iterator<Item = &String> {
        self.repos.iter().chain(&self.except).flat_map(|template| &template.claims)
    }

    /// `None` if it cannot be known in full, since leaving out a part of `except` would give too much.
    fn globs(&self, caller: Option<&Caller>) -> Option<Globs> {
        let expand = |templates: &[Template]| {
            let values = |claim: &str| caller.map(|caller| caller.values(claim)).unwrap_or_default();
            Some(templates.iter().map(|template| template.expand(values)).collect::<Option<Vec<_>>>()?.concat())
        };
        let mut exceptions = self.except.iter().flat_map(|template| &template.claims);
        if exceptions.any(|claim| caller.is_some_and(|caller| caller.lacks(claim))) {
            return None;
        }
        Some(Globs { repos: expand(&self.repos)?, except: expand(&self.except)? })
    }

    fn select(&self, globs: &Globs, all: &[Arc<ServedRepo>]) -> RoaringBitmap {
        let mut named = globs.repos.iter().map(|glob| matching(glob, all)).union();
        if !globs.except.is_empty() {
            let Ok(except) = exceptions(&globs.except) else { return RoaringBitmap::new() };
            named = named.iter().filter(|position| !except.is_match(&all[*position as usize].name)).collect();
        }
        if self.grant.topics.is_empty() {
            return named;
        }
        let wanted = |topic: &String| self.grant.topics.iter().any(|wanted| wanted.eq_ignore_ascii_case(topic));
        named.iter().filter(|position| all[*position as usize].repo.facts.topics.iter().any(wanted)).collect()
    }

    fn unmatched(&self, all: &[Arc<ServedRepo>]) -> Option<Problem> {
        let field = format!("spec.access.grants[{}]", self.position);
        if self.fixed.as_ref().is_some_and(RoaringBitmap::is_empty) {
            return Some(Problem::new(field, format!("the grant of {:?} matches no repository", self.grant.repos)));
        }
        let idle = |list: &str, position: usize, glob: &str| {
            Problem::new(format!("{field}.{list}[{position}]"), format!("{glob:?} matches no repository"))
        };
        if let Some(position) = self.repos.iter().position(|template| !template.may_match(all)) {
            return Some(idle("repos", position, &self.grant.repos[position]));
        }
        let takes_nothing = |glob: &String| {
            exceptions(std::slice::from_ref(glob)).is_ok_and(|set| !all.iter().any(|repo| set.is_match(&repo.name)))
        };
        let mut except = self.except.iter().zip(&self.grant.except);
        let position = except.position(|(template, glob)| template.claims.is_empty() && takes_nothing(glob))?;
        Some(idle("except", position, &self.grant.except[position]))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::{
        auth::user,
        testing::{manifest, served},
    };

    const NAMES: [&str; 4] = ["git/pay/api", "git/pay/keys", "git/web/app", "vendor/sdk"];

    fn grants(mut access: Value) -> Grants {
        access["issuers"] = json!([
            {"name": "sso", "url": "https://sso.example", "audiences": ["a"], "public": access["public"] == true},
            {"name": "alias", "url": "https://sso.example", "audiences": ["b"]},
        ]);
        Grants::new(&manifest(json!({"access": access})).index.spec, &served(&NAMES))
    }

    fn seen(grants: &Grants, claims: Value) -> Result<Vec<&'static str>, String> {
        let granted = grants.of(&user(claims), served(&NAMES).repos()).map_err(|shut_out| shut_out.to_string())?;
        Ok(granted.repos.iter().map(|position| NAMES[position as usize]).collect())
    }

    #[test]
    fn a_caller_gets_the_union_and_except_binds_only_its_own_grant() {
        let grants = grants(json!({"grants": [
            {"to": {"issuer": "sso"}, "repos": ["git/{claims.groups}/**"], "except": ["**/keys"]},
            {"to": {"issuer": "sso", "subject": "lead"}, "repos": ["git/pay/keys"]},
            {"to": {"issuer": "sso", "claims": {"groups": "web"}}, "repos": ["**"], "topics": ["SDK"]},
        ]}));
        assert_eq!(seen(&grants, json!({"groups": ["pay"]})).unwrap(), ["git/pay/api"]);
        assert_eq!(seen(&grants, json!({"groups": "pay", "sub": "lead"})).unwrap(), ["git/pay/api", "git/pay/keys"]);
        assert_eq!(seen(&grants, json!({"groups": ["web"]})).unwrap(), ["git/web/app", "vendor/sdk"]);
        assert!(seen(&grants, json!({"groups": ["*", ""]})).unwrap().is_empty());
        let newcomer = grants.of(&user(json!({"groups": "nothing-yet"})), served(&NAMES).repos()).unwrap();
        assert_eq!(newcomer.sources, ["git".to_owned()].into());
    }

    #[test]
    fn a_bad_grant_gives_nothing_and_holds_back_no_other() {
        let grants = grants(json!({"public": true, "grants": [
            {"to": {"issuer": "sso"}, "repos": ["**"]},
            {"to": {"issuer": "sso", "subject": "ann"}, "repos": ["**"], "except": ["["]},
            {"to": {"issuer": "sso", "subject": "ann"}, "repos": ["vendor/*", "vendr/*"]},
            {"to": {"issuer": "sso", "subject": "ann"}, "repos": ["git/*"]},
        ]}));
        assert_eq!(seen(&grants, json!({})).unwrap(), ["vendor/sdk"]);
        let told = seen(&grants, json!({"sub": "bob", "groups": ["ops"]})).unwrap_err();
        assert!(told.starts_with(r#"No grant matches subject "bob" of issuer "sso", with groups ["ops"]"#), "{told}");
        let fields: Vec<_> = grants.unmatched.iter().map(|problem| problem.field.as_str()).collect();
        assert_eq!(fields, ["spec.access.grants[2].repos[1]", "spec.access.grants[3]"]);
    }

    #[test]
    fn an_exception_errs_on_the_wide_side() {
        let excepting =
            |glob| grants(json!({"grants": [{"to": {"issuer": "sso"}, "repos": ["git/**"], "except": [glob]}]}));
        for glob in ["git/pay", "git/pay/", "git/PAY/**", "p?y", "git/{claims.blocked}"] {
            let grants = excepting(glob);
            assert_eq!(seen(&grants, json!({"blocked": "pay"})).unwrap(), ["git/web/app"], "{glob}");
            assert_eq!(grants.unmatched, []);
        }
        assert_eq!(excepting("git/pya/**").unmatched[0].field, "spec.access.grants[0].except[0]");
        let by_claim = excepting("git/{claims.blocked}/**");
        assert_eq!([json!({}), json!({"blocked": []})].map(|claims| seen(&by_claim, claims).unwrap().len()), [0, 3]);
    }

    #[test]
    fn a_denial_survives_a_misspelt_or_second_name_of_its_issuer() {
        let deny =
            json!([{"issuer": "soo", "subject": "bob"}, {"issuer": "alias", "subject": "cat"}, {"issuer": "old"}]);
        let grants = grants(json!({"grants": [{"to": {"issuer": "sso"}, "repos": ["**"]}], "deny": deny}));
        assert_eq!(["ann", "bob", "cat"].map(|sub| seen(&grants, json!({"sub": sub})).is_ok()), [true, false, false]);
    }

    #[test]
    fn denials_and_exceptions_fail_closed_when_groups_overflow() {
        let overflowed = json!({"_claim_names": {"groups": "src1"}});
        let everything = json!({"to": {"issuer": "sso"}, "repos": ["**"], "except": ["git/{claims.groups}/**"]});
        let excepting = grants(json!({"grants": [everything]}));
        assert!(seen(&excepting, overflowed.clone()).unwrap().is_empty());

        let denying = grants(json!({"grants": [everything], "deny": [{"issuer": "sso", "claims": {"groups": "x"}}]}));
        assert_eq!(seen(&denying, json!({"groups": "y"})).unwrap(), NAMES);
        assert!(seen(&denying, json!({"groups": "x"})).unwrap_err().contains("access.deny"));
        assert!(seen(&denying, overflowed).unwrap_err().contains("overflow marker"));
    }
}
