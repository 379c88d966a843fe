use proptest::prelude::*;

use super::*;
use crate::model::comparison::{Comparison, Variant};
use crate::model::{Function, Profile, Site, Span};

/// In each line, what stands between `«` and `»` must be masked, and nothing else.
fn check(lines: &str, masking: impl Fn(&str) -> String) {
    let mut faults = Vec::new();
    for line in lines.trim().lines().map(|line| line.trim().replace('⏎', "\n")) {
        let parts = line.split(['«', '»']).enumerate();
        let expected: String = parts.map(|(at, part)| if at % 2 == 0 { part } else { MASK }).collect();
        let shown = masking(&line.replace(['«', '»'], ""));
        if shown != expected || masking(&shown) != shown {
            faults.push(format!("{line}\n    {shown}\n    {}", masking(&shown)));
        }
    }
    assert!(faults.is_empty(), "\n{}", faults.join("\n"));
}

#[test]
fn commands_and_messages() {
    let lines = r#"
        app --password «hunter2» --rows=7 --api-key=«k-1» -token «abc» --db-pass «it's» x
        app --password '«a b»' --client-secret="«a\"b»" --accessToken «t0k» -Ddb.password=«x»
        app --password \⏎  «x» --secret-key «é日本»
        PGPASSWORD=«x» MYSQL_PWD=«a(b)c» AWS_SECRET_ACCESS_KEY=«/x+y» STRIPE_KEY=«sk» psql
        sh -c 'PGPASSWORD=«x» psql; export GITHUB_TOKEN=«abc»; TOKEN=«abc»'
        sh -c 'app --password '\''«a b»'\'' -v'
        app --password '«it'\''s»' -v
        curl -H 'Authorization: Bearer «abc»' -H "X-Api-Key: «abc»" -H 'Cookie: «a=b; c=d»' -H x-api-key:«abc» host
        curl -u me:«p:w» --user=me:«pw» -u «sk_test»: -d '{"token": "«abc»", "n": 1}' -d "{\"password\":\"«x»\"}"
        curl -b '«session=abc; id=1»' --oauth2-bearer «abc» -b cookies.txt
        mysql -u root -p«pw» shop; sshpass -p «pw» ssh host; redis-cli -a «pw» ping; docker login -u me -p «pw»
        psql "host=db password=«pw» user=me" "password='«a b»' port=1" "Server=db;Pwd=«a;b»;Uid=me"
        postgres://app:«pw»@db.example.org/shop redis://:«pw»@cache:6379/0 amqp://u:«p@s's/w#d»@host/v
        git+https://me:«pw»@example.org/r.git@v1 https://«ghp_a1b2c3d4e5f6g7h8»@example.org db://me@corp:«pw»@db
        https://example.org/a?page=2&access_token=«abc»&key=«abc»&sig=«a%2Fb» next
        A (`app --password «pw»`) exited: test_login[password=«pw»] password: «pw»
        cut: postgres://app:«hunt…»
        cut: f(password="«hunt…»
        python -c "f(password='«pw»', token=token, secret=self.secret); token = lexer.next(); t(token=lexer.next())"
        llm --max-tokens 512 --tokenizer bert --token-file path --eos-token END --password-stdin x --no-password db
        sort --key=2 --sort-key name -pass 2 --password --verbose; mkdir -p x; docker run -u 1:1 my-secret:latest
        ssh://git@host ssh://git@host:22/a@b http://[::1]:80/@me http://{host}:{port}/@me docker://ubuntu:latest
        PWD=/home/me TOKENIZERS_PARALLELISM=false PASSWORD=$PASSWORD --token ${TOKEN} --token "$(cat t)" --auth=none
        auth:main token.py:12 Token::new secrets.py:load unexpected token: foo, author=me keyboard=us
        mysql -p shop"#;
    check(lines, |text| mask(text).into());
}

#[test]
fn source_code() {
    let lines = r##"
        connect("postgres://app:«pw»@db/shop", password="«a\"b»", token=b'«abc»', port=1)
        os.environ["API_KEY"] = "«x»"; os.environ.get("DB_PASSWORD", "«x»"); setenv("TOKEN", "«abc»", 1)
        password: str = "«x»"; self.secret: Optional[str] = '«x»'; passwd = «123456»
        get(url, headers={"Authorization": "Bearer «abc»", 'token': '«abc»'}, auth=("me", "«pw»"))
        run(["app", "--password", "«a b»", "--api-key=«a b»"]); system("PGPASSWORD=«x» psql")
        const API_TOKEN: &'static str = "«abc»"; let password = String::from("«x»"); b.password("«x»");
        char password[16] = "«x»"; const char *secret = "«x»"; var apiKey string = "«x»"
        #define DB_PASSWORD "«x»"
        const o = { apiKey: `«x»`, 'secret' => "«x»" }; token := "«abc»"; if password == "«x»":
        SECRET_KEY = (⏎  "«abc"⏎  "def»"⏎)
        PRIVATE_KEY = """«⏎abc⏎def⏎»"""
        key = "«a1b2c3d4e5f6g7h8i9»"  # was password=«old»
        execute("ALTER USER me PASSWORD '«x»'")
        token = lexer.next(); f(password=password, key=len); sorted(x, key=f); password=other
        if token == "if" or token != "(": token = ")"; key = "name"; eos_token = "</s>"; token = 0
        password = os.environ["PASSWORD"]; password = getpass("Password: "); secret = get_secret("db")
        url = f"postgres://{user}:{password}@{host}/db?token={token}"; h = {"Authorization": f"Bearer {token}"}
        s = "token=" + token + "&x"; fields = ["user", "password", "email"]; password = ""; d = {"token": token}
        def f(token: str, password: str | None = None): --token; Token::new("if"); Token("if")
        token = "<eos>"; token = "[PAD]"; get(auth="basic", credentials="include"); h = {"Authorization": "Bearer «" + "abc»"}
        execute("SELECT 1 WHERE password = ? OR password = $1 OR password = %(password)s")
        class Secret:⏎  """Words.""""##;
    check(lines, |text| masked(text, Syntax::Code).into());
}

#[test]
fn words_of_a_command() {
    let lines = r#"
        app¦--password¦«a "b" `c`»¦--api-key=«a b;c=d»¦--token¦--verbose¦redis://:«pw»@cache:6379/0¦¦--rows=7
        env¦PGPASSWORD=«a b»¦TOKEN=«a'b)»¦sh¦-c¦PGPASSWORD=«x» psql shop
        curl¦-H¦Authorization: Basic «abc==»¦-u¦me:«a b»¦https://example.org
        psql¦password=«pw» host=db¦--max-tokens¦512¦--password"#;
    check(lines, |line| {
        let mut words: Vec<_> = line.split('¦').map(String::from).collect();
        words.mask();
        words.join("¦")
    });
}

#[test]
fn an_expression_loses_a_secret_that_its_line_names() {
    let site = |column, end_column, text: &str| Site {
        line: Some(1),
        span: Some(Span { column, end_line: 1, end_column }),
        expression: Some(text.to_owned()),
        ..Site::default()
    };
    let mut profile = Profile {
        functions: vec![Function { file: Some("a.py".into()), ..Function::default() }],
        sites: vec![site(11, 29, r#""hunter2".encode()"#), site(31, 34, "g()")],
        sources: [("a.py".into(), [(1, r#"f(password="hunter2".encode(), g())"#.into())].into())].into(),
        ..Profile::default()
    };
    profile.mask();
    assert_eq!(profile.sites, [site(11, 29, r#""***".encode()"#), site(31, 34, "g()")]);
    assert_eq!(profile.sources["a.py"][&1], r#"f(password="***".encode(), g())"#);
}

#[test]
fn a_parameter_is_a_secret_by_its_name_or_its_place() {
    let mut comparison = Comparison {
        parameters: [("n", "7"), ("p", "abc"), ("token", "defg")].map(|(a, b)| (a.into(), b.into())).into(),
        variants: vec![Variant { command: "app 7 defg --password abc".into(), ..Variant::default() }],
        ..Comparison::default()
    };
    comparison.mask();
    assert_eq!(Vec::from_iter(comparison.parameters.values()), ["7", MASK, MASK]);
    assert_eq!(comparison.variants[0].command, "app 7 *** --password ***");
}

const PIECES: [&str; 40] = [
    "password",
    "--token",
    "key",
    "API_KEY",
    "auth",
    "Cookie",
    "Bearer",
    "curl",
    "-u",
    "a://",
    "=",
    ":",
    " ",
    " ",
    "\"",
    "'",
    "\\",
    ",",
    "(",
    ")",
    "[",
    "]",
    "@",
    "/",
    "&",
    ";",
    "\n",
    "\0",
    "x",
    "é",
    "…",
    "1234",
    "{",
    "}",
    "$",
    "?",
    "`",
    "***",
    "# ",
    "a1b2c3d4e5f6g7h8",
];

/// Were the work quadratic, this would take minutes.
#[test]
fn a_long_text_of_near_misses_is_passed_in_one_go() {
    for unit in
        ["key=", "key=\\\"", "a://b:", "key: ", "--key ", "key=(", "curl -u", "\0key=", "Bearer ", "a", ",a"]
    {
        let text = unit.repeat(20_000 / unit.len());
        for syntax in [Syntax::Text, Syntax::Code] {
            assert!(masked(&text, syntax).len() <= text.len());
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn masking_twice_changes_nothing(pieces in prop::collection::vec(prop::sample::select(&PIECES[..]), 0..14)) {
        let text = pieces.concat();
        for syntax in [Syntax::Text, Syntax::Code] {
            let once = masked(&text, syntax);
            prop_assert_eq!(&masked(&once, syntax), &once, "{:?} {:?}", text, syntax);
            prop_assert_eq!(once.matches('\0').count(), text.matches('\0').count());
        }
    }

    #[test]
    fn no_password_in_a_word_of_its_own_survives(password in "[!-~ é]{0,12}") {
        let mut words = ["app", "--password", &format!("Z{password}Z"), &format!("--token=Z{password}Z")].map(String::from).to_vec();
        words.mask();
        prop_assert_eq!(words, ["app", "--password", "***", "--token=***"]);
    }
}
