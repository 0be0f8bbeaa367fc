//! Questions, filters and pages, with no model.

use codeindex_e2e::{local::TOKEN, repo::Repo};
use itertools::Itertools;

use super::*;

const RETRY: &str = "def retry_payment(payment):
    \"\"\"Charges a declined card again, with backoff.\"\"\"
    for attempt in range(MAX_ATTEMPTS):
        if gateway.charge(payment.card):
            return attempt
        sleep(2 ** attempt)
    raise PaymentFailed(payment)
";

const NOTEBOOK: &str = r#"{"cells": [
 {"cell_type": "markdown", "source": ["About giraffes"]},
 {"cell_type": "code", "outputs": [{"text": "zebra"}], "source": [
  "forecast = fit_model(\"churn\")\n"]}]}"#;

fn shop() -> (Site, Repo) {
    let mut site = Site::new().unwrap();
    let payments = site.repo("payments").unwrap();
    payments
        .commit(&[
            ("src/billing.py", RETRY),
            ("tests/test_billing.py", "def test_retry_failed_payment():\n    assert retry_payment(failed_payment)\n"),
            ("src/ledger.rs", "pub struct Ledger;\nimpl Ledger {\n    fn record_payment(&self) {}\n}\n"),
            ("src/store.go", "package store\n\nfunc OpenDBConn() {}\n"),
            ("churn.ipynb", NOTEBOOK),
        ])
        .unwrap();
    let mail = "function resend(mail) {\n  // Retry a mail that bounced.\n}\n";
    site.repo("mailer").unwrap().commit(&[("lib/send.js", mail)]).unwrap();
    (site, payments)
}

#[test]
fn a_question_finds_the_code_that_does_it_in_any_repository() {
    let (site, _) = shop();
    let up = site.up().unwrap();
    let answer = search(&up, json!({"query": "where do we retry failed payments?"}));
    assert!(answer.starts_with("Best 4 chunks in the default branch of 2 repos.\ngit/payments@"), "{answer}");
    assert_has(&answer, " src/billing.py\n  lines 1-7: retry_payment\n1: def retry_payment(payment):\n");
    assert_eq!(ranked(&answer)[0], "git/payments src/billing.py");
    assert_eq!(found(&up, "retrying bounced emails")[0], "git/mailer lib/send.js");
    assert_eq!(found(&up, "database connection"), ["git/payments src/store.go"]);

    assert_has(&search(&up, json!({"query": "forecast churn"})), "\n4: forecast = fit_model(\"churn\")");
    assert_eq!(search(&up, json!({"query": "zebra giraffes"})), "No match in the default branch of 2 repos.");
    assert!(up.call_as(TOKEN, "search_semantic", json!({"query": "path:src"})).unwrap().is_error);
}

#[test]
fn filters_apply_before_the_best_are_cut() {
    let (site, payments) = shop();
    let base = payments.git(["rev-parse", "HEAD"]).unwrap();
    for number in 0..400 {
        payments.write(format!("noise/payment/{number}.txt"), "payment payment payment").unwrap();
    }
    payments.write("notes.cfg", "a payment of old, among a great many other words than that one").unwrap();
    payments.commit_all("Add noise").unwrap();
    let noise = payments.git(["rev-parse", "HEAD"]).unwrap();
    payments.commit(&[("zz/late.txt", "last of all comes one more payment, and then nothing else")]).unwrap();
    let up = site.up().unwrap();

    for (mut arguments, expected) in [
        (json!({"query": "payment function:record"}), "src/ledger.rs"),
        (json!({"query": "payment def:retry_payment scope:impl"}), "src/billing.py"),
        (json!({"query": "payment struct:Ledger"}), "src/ledger.rs"),
        (json!({"query": "payment scope:test"}), "tests/test_billing.py"),
        (json!({"query": "payment file:*.cfg"}), "notes.cfg"),
        (json!({"query": "payment path:src/ -path:*.py"}), "src/ledger.rs"),
        (json!({"query": "payment \"payment of old\""}), "notes.cfg"),
        (json!({"query": "payment", "kind": "class"}), "src/ledger.rs"),
        (json!({"query": "payment", "language": "rust"}), "src/ledger.rs"),
        (json!({"query": "payment", "path": "src", "exclude": "*.rs"}), "src/billing.py"),
        (json!({"query": "payment", "since": noise, "repo": "payments"}), "zz/late.txt"),
    ] {
        arguments["limit"] = json!(2);
        assert_eq!(ranked(&search(&up, arguments.clone())), [format!("git/payments {expected}")], "{arguments}");
    }
    assert_has(&search(&up, json!({"query": "\"old of payment\""})), "No match");
    assert_has(&search(&up, json!({"query": "ledger", "since": base, "repo": "payments"})), "No match");
}

#[test]
fn limit_counts_chunks_or_files_and_pages_continue() {
    let mut site = Site::new().unwrap();
    let functions = |file| (0..3).map(|n| format!("def refund_{file}{n}():\n{}\n", "    step()\n".repeat(60))).join("");
    site.repo("app").unwrap().commit(&[("a.py", functions("a")), ("b.py", functions("b"))]).unwrap();
    let up = site.up().unwrap();
    let spans =
        |answer: &str| answer.lines().filter(|line| line.starts_with("  lines")).map(str::to_owned).collect_vec();

    let all = spans(&search(&up, json!({"query": "refund"})));
    assert_eq!(all.iter().unique().count(), 6, "{all:?}");
    let first = search(&up, json!({"query": "refund", "limit": 4}));
    let cursor = first.lines().next().unwrap().split_once("cursor=").unwrap().1;
    let second = search(&up, json!({"query": "refund", "limit": 4, "cursor": cursor}));
    assert_eq!([spans(&first), spans(&second)].concat(), all);
    assert!(second.starts_with("Next 2 chunks") && !second.contains("cursor="), "{second}");
    assert_eq!(found(&up, "refund"), ["git/app a.py", "git/app b.py"]);
}

#[test]
fn a_snippet_finds_its_like_and_not_itself() {
    let (mut site, _) = shop();
    site.repo("legacy").unwrap().commit(&[("old.py", RETRY.replace("payment", "order"))]).unwrap();
    let up = site.up().unwrap();
    let answer = search(&up, json!({"query": RETRY.lines().skip(2).join("\n").replace("    ", "\t")}));
    assert_eq!(ranked(&answer)[0], "git/legacy old.py", "{answer}");
    assert!(!ranked(&answer).contains(&"git/payments src/billing.py".to_owned()), "{answer}");
    assert_has(&answer, "Note: Left out as the snippet's own location: git/payments src/billing.py:3.");
}
