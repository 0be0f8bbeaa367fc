//! The status page in a real browser.

use anyhow::{Result, ensure};
use codeindex_e2e::{
    browser::{Browser, ENTER, REBOUND_HOST},
    programs::eventually,
    repo::Repo,
};

use super::{HOSTILE, site_in_every_state};

#[test]
fn it_can_be_sorted_filtered_and_paged_and_names_stay_text() -> Result<()> {
    let mut site = site_in_every_state()?;
    let web = Repo { path: site.folder.path().join("repos/acme/web") };
    (0..205).try_for_each(|number| web.write(format!("{number:03}.png"), "PNG\0"))?;
    web.commit_all("Add pictures")?;
    let (up, browser) = (site.up()?, Browser::start()?);
    let wait_for_rows = |expected: &[&str]| {
        eventually(|| {
            let rows = browser.texts("#repos a.name")?;
            ensure!(rows.iter().map(|name| &name["git/acme/".len()..]).eq(expected.iter().copied()), "{rows:?}");
            Ok(())
        })
    };
    let assert_inert = || {
        assert_eq!(browser.texts("script, img").unwrap(), [""; 0]);
        assert_eq!(browser.evaluate("performance.getEntriesByType('resource').length").unwrap(), 0);
    };

    browser.open(&up.status_url)?;
    wait_for_rows(&["missing", "damaged", "api", "web", "new", "dropped"])?;
    assert_eq!(browser.texts("#repos .badge")?, ["failed", "stale", "searchable", "searchable", "empty", "hidden"]);
    assert!(browser.texts(".notices")?[0].contains("git/<script>alert(1)</script>"));
    assert_inert();
    assert_eq!(browser.evaluate("getComputedStyle(document.querySelector('header')).display")?, "flex");
    assert_eq!(browser.evaluate("document.documentElement.scrollWidth <= innerWidth")?, true);

    browser.click("Repository")?;
    wait_for_rows(&["api", "damaged", "dropped", "missing", "new", "web"])?;
    browser.click("Skipped")?;
    browser.click("searchable")?;
    wait_for_rows(&["web", "api"])?;
    // The form keeps the state and the order.
    browser.type_into("[type=search]", &format!("acme/{ENTER}"))?;
    eventually(|| {
        ensure!(browser.evaluate("location.search.includes('filter=acme')")? == true);
        wait_for_rows(&["web", "api"])
    })?;
    browser.type_into("[type=search]", &format!("\"><img src=x>{ENTER}"))?;
    wait_for_rows(&[])?;
    assert_eq!(browser.evaluate("document.querySelector('[type=search]').value")?, "acme/\"><img src=x>");
    assert_inert();

    browser.open(&up.status_url)?;
    browser.click("git/acme/api")?;
    assert_eq!(browser.texts("#skipped .name")?, [HOSTILE, "logo.png"]);
    assert_inert();
    browser.click("All repositories")?;
    browser.click("git/acme/web")?;
    assert_eq!(browser.texts("#skipped .name")?.len(), 200);
    browser.click("Next")?;
    assert_eq!(browser.texts("#skipped .name")?, ["200.png", "201.png", "202.png", "203.png", "204.png"]);

    browser.open(&format!("{}?state=empty", up.status_url))?;
    browser.click("Keep reloading")?;
    site.repo("acme/newer")?;
    site.save()?;
    wait_for_rows(&["new", "newer"])?;

    browser.open(&up.status_url.replace("127.0.0.1", REBOUND_HOST))?;
    assert!(browser.texts("body")?[0].contains("answers only to localhost"));
    Ok(())
}
