//! Embeddings: from an endpoint, a hub and a folder.

use std::fs;

use codeindex_e2e::{
    repo::Repo,
    semantic::{Fault, KEY, MiniLm, ModelStandIn, layer_sizes, static_model},
};
use itertools::Itertools;

use super::*;

/// No file has a word of the queries `automobile`, `invoice` and `feline`.
fn site() -> (Site, Repo) {
    let mut site = Site::new().unwrap();
    let repo = site.repo("app").unwrap();
    let texts = ["wash the car", "pay the bill", "feed the cat", "def end", "def def end", "the end"];
    (0..).zip(texts).for_each(|(number, text)| repo.write(format!("{number}.txt"), text).unwrap());
    repo.commit_all("Add chores").unwrap();
    (site, repo)
}

fn with_endpoint(site: &mut Site) -> ModelStandIn {
    let model = ModelStandIn::start().unwrap();
    let endpoint = json!({"url": format!("{}/v1", model.url), "model": "first", "batchSize": 2, "timeout": "1h"});
    site.spec["semantic"] = json!({"embeddings": {"endpoint": endpoint, "secretRef": {"name": "model"}}});
    site.secret("model", "token", KEY);
    model
}

#[track_caller]
fn assert_knows_synonyms(up: &Up) {
    for (number, query) in ["automobile", "invoice", "feline"].into_iter().enumerate() {
        assert_eq!(found(up, query), [format!("git/app {number}.txt")]);
    }
}

/// Since it was last called.
fn embedded_chunks(model: &ModelStandIn) -> Vec<String> {
    model.script().answered.drain(..).flatten().filter(|input| input.contains(".txt")).collect()
}

#[test]
fn an_endpoint_may_throttle_hang_reorder_and_limit_its_input() {
    let (mut site, repo) = site();
    repo.commit(&[("long.txt", "def end ".repeat(100))]).unwrap();
    let model = with_endpoint(&mut site);
    site.spec["semantic"]["embeddings"]["endpoint"]["timeout"] = json!("3s");
    model.script().faults = [Fault::Throttle, Fault::Hang, Fault::None, Fault::Down].into();
    model.script().max_input_bytes = Some(300);
    site.sync().unwrap();
    assert_eq!(model.script().answered.iter().map(Vec::len).max(), Some(2));
    assert_eq!(embedded_chunks(&model).iter().unique().count(), 7);
    assert_knows_synonyms(&site.up().unwrap());
}

#[test]
fn a_push_does_not_wait_for_the_model_and_a_killed_run_resumes() {
    let (mut site, repo) = site();
    let model = with_endpoint(&mut site);
    (model.script().faults, model.script().then) = ([Fault::None].into(), Some(Fault::Hang));
    let mut run = site.command("sync").unwrap().stderr(std::process::Stdio::null()).spawn().unwrap();
    // The words, and a journal with both vectors of the one answer.
    wait_until(|| Ok(layer_sizes(&site.volume())?.contains(&(4 + 2 * 24))));
    run.kill().unwrap();
    run.wait().unwrap();
    let paid_for = embedded_chunks(&model);

    let up = site.up().unwrap();
    wait_for_status(&site, "Embedding: 0 of 1");
    repo.commit(&[("6.txt", "def marmalade")]).unwrap();
    up.call("refresh_repo", json!({"repo": "app"})).unwrap();
    assert_eq!(up.files("marmalade").unwrap(), ["git/app 6.txt"]);
    assert_has(&wait_for(&up, "marmalade", "1: def marmalade"), "Note: The model is unavailable");
    drop(up);

    model.script().then = None;
    site.sync().unwrap();
    let rest = embedded_chunks(&model);
    assert!(rest.len() == 5 && paid_for.iter().all(|chunk| !rest.contains(chunk)), "{paid_for:?} {rest:?}");
    repo.commit(&[("6.txt", "def jam")]).unwrap();
    site.sync().unwrap();
    assert_eq!(embedded_chunks(&model), ["6.txt def jam"]);
    assert_knows_synonyms(&site.up().unwrap());
}

#[test]
fn a_change_of_model_rebuilds_vectors_while_words_are_still_found() {
    let (mut site, _) = site();
    let model = with_endpoint(&mut site);
    let up = site.up().unwrap();
    assert_knows_synonyms(&up);
    assert_eq!(embedded_chunks(&model).len(), 6);

    site.spec["suspend"] = json!(true);
    site.spec["semantic"]["embeddings"]["endpoint"]["model"] = json!("second");
    site.save().unwrap();
    assert_has(&wait_for(&up, "wash", "Note: Vectors are still building"), "1: wash the car");
    site.spec["suspend"] = json!(false);
    site.save().unwrap();
    assert_knows_synonyms(&up);
    assert_eq!(embedded_chunks(&model).len(), 6);
    drop(up);
    assert_eq!(layer_sizes(&site.volume()).unwrap().len(), 2);

    site.spec["semantic"] = json!({});
    site.sync().unwrap();
    assert_eq!(layer_sizes(&site.volume()).unwrap().len(), 1);
}

#[test]
fn a_wrong_key_or_dimension_is_named_and_search_falls_back_to_words() {
    let (mut site, _) = site();
    let model = with_endpoint(&mut site);
    let failed_sync = |site: &Site| {
        let done = site.try_sync(&[]).unwrap();
        assert_eq!(done.status.code(), Some(1));
        String::from_utf8(done.stderr).unwrap()
    };
    site.secret("model", "token", "a-mistaken-key");
    let log = failed_sync(&site);
    assert!(log.contains("401 Unauthorized") && !log.contains("a-mistaken-key"), "{log}");

    site.secret("model", "token", KEY);
    (model.script().faults, model.script().then) = ([Fault::None].into(), Some(Fault::WrongDimension));
    assert_has(&failed_sync(&site), "spec.semantic.embeddings: the model gave 5 dimensions, not 4");
    let up = site.up().unwrap();
    wait_for_status(&site, "ModelUnavailable: the model gave 5 dimensions");
    assert_has(&wait_for(&up, "wash", "Note: The model is unavailable, so this is ranked by words alone."), "0.txt");

    model.script().then = None;
    site.request_pass().unwrap();
    assert_knows_synonyms(&up);
    wait_for_status(&site, "Ready");
}

#[test]
fn a_static_model_comes_from_a_hub_once_or_from_a_folder() {
    let ((mut site, _), hub) = (site(), ModelStandIn::start().unwrap());
    site.spec["semantic"] = json!({"embeddings": {"hub": {"url": hub.url, "model": "acme/tiny"}}});
    site.sync().unwrap();
    assert_knows_synonyms(&site.up().unwrap());
    assert!(hub.script().downloads == 3 && embedded_chunks(&hub).is_empty());

    let folder = site.folder.path().join("model");
    site.spec["semantic"] = json!({"embeddings": {"folder": folder}});
    let up = site.up().unwrap();
    wait_for_status(&site, "ModelUnavailable: cannot use");
    assert_has(&wait_for(&up, "wash", "Note: The model is unavailable"), "0.txt");
    fs::create_dir(&folder).unwrap();
    static_model().iter().for_each(|(name, bytes)| fs::write(folder.join(name), bytes).unwrap());
    site.request_pass().unwrap();
    assert_knows_synonyms(&up);
}

#[test]
fn minilm_finds_code_that_shares_no_word_with_the_question() {
    let (mut site, model) = (Site::new().unwrap(), MiniLm::start().unwrap());
    site.spec["semantic"] = json!({"embeddings": model.spec()});
    let files = [
        ("a.py", "def shrink(photo, width):\n    return photo.thumbnail(width)\n"),
        ("b.py", "def refund(card, amount):\n    return bank.credit(card, amount)\n"),
        ("c.py", "def sign_in(user, password):\n    return session.start(user, password)\n"),
        ("d.py", "def forecast(city):\n    return climate.rain(city), climate.wind(city)\n"),
    ];
    site.repo("app").unwrap().commit(&files).unwrap();
    let up = site.up().unwrap();
    for (query, file) in [("resize an image", "a.py"), ("give money back", "b.py"), ("tomorrow's weather", "d.py")] {
        assert_eq!(found(&up, query)[0], format!("git/app {file}"), "{query}");
    }
}
