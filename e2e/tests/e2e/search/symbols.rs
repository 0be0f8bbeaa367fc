//! `find_symbol` and `find_references`.

use codeindex_e2e::local::{Site, Up};
use serde_json::json;

use super::{assert_has, places};

const RUST: &str = "\
/// Call charge to pay.
pub struct Card;
impl Card {
    pub fn charge(
        &self,
        cents: u64,
    ) -> Receipt {
        log(\"charge\");
    }
}
pub fn recharge() {}
fn id() {}
";
const PYTHON: &str = "\
from pay import charge
def checkout(card):
    charge(card)  # charge once
    print(f'{charge(card)}')
";

fn served() -> (Up, Site) {
    let mut site = Site::new().unwrap();
    site.repo("api").unwrap().commit(&[("src/card.rs", RUST), ("tests/fake.rs", "fn charge() {}\n")]).unwrap();
    site.repo("shop").unwrap().commit(&[("cart.py", PYTHON), ("notes.txt", "charge it\nsettle it\n")]).unwrap();
    (site.up().unwrap(), site)
}

#[test]
fn find_symbol_gives_kind_and_signature_or_says_why_not() {
    let (up, _site) = served();
    let find = |arguments| up.call("find_symbol", arguments).unwrap();

    let answer = find(json!({"name": "charge"}));
    assert_eq!(places(&answer), ["git/api src/card.rs:4", "git/api tests/fake.rs:1"]);
    assert_has(&answer, "4: [method of Card] pub fn charge(&self, cents: u64) -> Receipt");
    assert_eq!(places(&find(json!({"name": "Card::charge"}))), ["git/api src/card.rs:4"]);
    assert_eq!(places(&find(json!({"name": "Card", "kind": "class"}))), ["git/api src/card.rs:2"]);
    assert_eq!(places(&find(json!({"name": "fake::charge"}))), ["git/api tests/fake.rs:1"]);
    assert_has(&find(json!({"name": "Card"})), "1 definition in 1 repo.\nNote: kind=impl shows its impl blocks: 1.");
    assert_eq!(places(&find(json!({"name": "id"}))), ["git/api src/card.rs:12"]);
    assert_eq!(places(&find(json!({"name": "*charge", "kind": "function"}))).len(), 3);
    assert_eq!(places(&find(json!({"name": "check*", "language": "py"}))), ["git/shop cart.py:2"]);
    assert_has(&find(json!({"name": "charge", "mode": "repos"})), "git/api (2 definitions)");

    assert_has(&find(json!({"name": "refund"})), "No such symbol");
    assert_has(&find(json!({"name": "Checkout"})), "Similar symbols: checkout");
    assert_has(&find(json!({"name": "charge", "kind": "enum"})), "The kinds found: function, method");
    assert_has(&find(json!({"name": "settle"})), "where no symbols are indexed (Text)");
    assert_has(&find(json!({"name": "settle", "language": "text"})), "No symbols are indexed for Text");
}

#[test]
fn find_references_tells_uses_from_the_rest() {
    let (up, _site) = served();
    let find = |arguments| up.call("find_references", arguments).unwrap();

    let answer = find(json!({"name": "charge"}));
    assert_has(&answer, "8 lines in 4 files of 2 repos, matched by name in the default branch of 2 repos.");
    assert_has(&answer, "Lines left out: 1 comment, 1 string.");
    assert_has(&answer, "4: [definition] pub fn charge(");
    assert_has(&answer, "1: [import] from pay import charge\n  in checkout\n3:     charge(card)");
    assert_has(&answer, "1: [unparsed] charge it");

    let uses = find(json!({"name": "charge", "kind": "use", "language": "python"}));
    assert_eq!(places(&uses), ["git/shop cart.py:3", "git/shop cart.py:4"]);
    assert_eq!(places(&find(json!({"name": "charge", "kind": "string"}))), ["git/api src/card.rs:8"]);
    assert_has(&find(json!({"name": "charge", "mode": "files"})), "cart.py\n  2 use, 1 import");
    assert_has(&find(json!({"name": "charg"})), "No occurrences");
}

#[test]
fn a_qualifier_puts_its_own_references_first() {
    let mut site = Site::new().unwrap();
    let files = [("a.rs", "fn charge() {}\n"), ("z.rs", "fn pay() { Card::charge() }\n")];
    site.repo("app").unwrap().commit(&files).unwrap();
    let up = site.up().unwrap();
    let find = |name| places(&up.call("find_references", json!({"name": name})).unwrap());
    assert_eq!(find("charge"), ["git/app a.rs:1", "git/app z.rs:1"]);
    assert_eq!(find("Card::charge"), ["git/app z.rs:1", "git/app a.rs:1"]);
}
