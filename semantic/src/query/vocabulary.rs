//! What is known of English and of programmers' shorthand.

use std::sync::LazyLock;

use foldhash::HashMap;

use crate::words::stem;

/// Words that say nothing of what a question is about.
const FILLER: &str = "a about after all an and another any are as at be been before being between both but by can \
    could did do does doing during each for from had has have how i if in inside into is it its like me my no not of \
    on onto or other our several should so some such than that the their them then there these they this those \
    through to up us use used uses using via was we were what when where whether which while who why will with within \
    without would you your";

/// Words that questions about any code use.
const VAGUE: &str = "based code defined definition function functions implement implementation implemented \
    implements logic main support work works";

/// Each line is a short form, then what it may stand for.
const SHORTHAND: &str = "\
    ack acknowledge\naddr address\nalloc allocate allocation\napp application\narg args argument\nasync asynchronous\n\
    attr attribute\nauth authentication authorization authn authz\navg average\nbg background\nbool boolean\n\
    btn button\nbuf buffer\ncalc calculate\ncb callback\ncert certificate\nchan channel\nchar character\n\
    cmd command\ncmp compare comparison\ncol column\nconcat concatenate\ncond condition\n\
    config cfg conf configuration\nconn connection\nconst constant\nconv convert conversion\ncred credential\n\
    crypto cryptography\nctx context\ndb database\ndecl declaration\ndel delete\ndep dependency\n\
    de deserialize\ndest dst destination\ndict dictionary\ndiff difference\ndir directory folder\n\
    doc document documentation\nelem element\nenum enumeration\nenv environment\nerr error\neval evaluate\n\
    evt event\nexec execute\nexpr expression\next extension\nfd filedescriptor\nfmt format\nfs filesystem\n\
    func fn function\ngc garbagecollection\ngen generate\nhdr header\nhex hexadecimal\ni18n internationalization\n\
    id identifier\nidx index\nimg image\ninfo information\ninit initialize\nint integer\niter iterator\n\
    k8s kubernetes\nlang language\nlen length\nlib library\nmax maximum\nmem memory\nmgr manager\nmin minimum\n\
    msg message\nmux multiplexer router\nnav navigation\nnet network\nns namespace\nnum number\nobj object\n\
    op ops operation\nopt option\norg organization\nparam parameter\nperm permission\npkg package\npos position\n\
    prev previous\nproc process\nprop property\nproto protocol\nptr pointer\npwd passwd password\nrand rng random\n\
    recv receive\nref reference\nregex regexp regularexpression\nrepo repository\nreq request\nres resp response\n\
    sched schedule\nsem semaphore\nseq sequence\nser serialize\nsig signature signal\nsock socket\n\
    spec specification\nsrv server\nstats statistics\nstmt statement\nstr string\nsvc service\n\
    sync synchronize synchronous\nsys system\ntmp temp temporary\ntmpl tpl template\ntls ssl\n\
    tx txn transaction\nutil utility helper\nval value\nvar variable\nver version\nws websocket";

pub(super) fn is_filler(word: &str) -> bool {
    FILLER.split(' ').any(|filler| filler.eq_ignore_ascii_case(word))
}

pub(super) fn is_vague(word: &str) -> bool {
    VAGUE.split(' ').any(|vague| vague.eq_ignore_ascii_case(word))
}

/// The stems that this one abbreviates, or is abbreviated to.
pub(super) fn other_spellings(of: &str) -> &'static [String] {
    static SPELLINGS: LazyLock<HashMap<String, Vec<String>>> = LazyLock::new(|| {
        let mut spellings = HashMap::<_, Vec<_>>::default();
        for line in SHORTHAND.lines() {
            let words: Vec<_> = line.split(' ').collect();
            // Two long forms of one abbreviation need not mean the same.
            let is_short = |word: &str| word == words[0] || word.len() <= 5;
            for (a, b) in itertools::iproduct!(&words, &words).filter(|(a, b)| a != b && (is_short(a) || is_short(b))) {
                spellings.entry(stem(a)).or_default().push(stem(b));
            }
        }
        spellings
    });
    SPELLINGS.get(of).map_or(&[], Vec::as_slice)
}

/// The stems that a stemmer keeps apart from this one: code that is about parsing is called a parser.
pub(super) fn relatives(stem_of_word: &str) -> Vec<String> {
    if stem_of_word.len() < 3 || !stem_of_word.bytes().all(|byte| byte.is_ascii_lowercase()) {
        return Vec::new();
    }
    if let Some(verb) = stem_of_word.strip_suffix("er").filter(|verb| verb.len() >= 4) {
        return vec![stem(&format!("{verb}ing"))];
    }
    let root = stem_of_word.trim_end_matches('e');
    let doubled = if root.len() == 3 && root == stem_of_word { &root[2..] } else { "" };
    vec![stem(&format!("{root}{doubled}er"))]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shorthand_and_agents_lead_both_ways() {
        for (a, b) in [("db", "databases"), ("auth", "authenticate"), ("ws", "websocket"), ("req", "requests")] {
            assert!(other_spellings(&stem(a)).contains(&stem(b)) && other_spellings(&stem(b)).contains(&stem(a)));
        }
        assert!(!other_spellings(&stem("signal")).contains(&stem("signature")));
        for (a, b) in [("parsing", "parser"), ("logging", "logger"), ("write", "writer"), ("routes", "router")] {
            assert_eq!((relatives(&stem(a)), relatives(&stem(b))), (vec![stem(b)], vec![stem(a)]));
        }
    }
}
