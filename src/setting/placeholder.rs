//! Telling a secret from the text that stands in for one: a variable that nothing filled in, or a manual's example.
//!
//! A generated password may hold any punctuation, so a form counts only with a readable name in it.

use crate::template::Template;

/// How shells and template engines enclose a name. No password has these by chance, so they count anywhere.
const ENCLOSURES: [(&str, &str); 7] =
    [("${", "}"), ("{{", "}}"), ("$(", ")"), ("#{", "}"), ("%{", "}"), ("%(", ")"), ("<%=", "%>")];
/// These count only around a whole word, and around a variable's name: `/__health__` is a path.
const WORD_ENCLOSURES: [(&str, &str); 6] = [("[", "]"), ("{", "}"), ("%", "%"), ("@", "@"), ("`", "`"), ("__", "__")];
/// How other programs, and hookbox's own syntax in quotes, say where a secret is. In lower case, without spaces.
const REFERENCES: &str = "$env: %env( env( env[ {env. {env= {env: {file= file:/ file:. op:// \
                          process.env os.environ os.getenv getenv( $(cat `cat";
/// In lower case, without punctuation.
const EXAMPLES: &str = "changeme changeit changethis replaceme replacethis placeholder undefined";

pub(super) fn is_placeholder(value: &str) -> bool {
    // What follows the fixed start of `Bearer TOKEN`, `user:PASSWORD` or `whsec_KEY`.
    let tails = [" ", ":", "whsec_"].into_iter().filter_map(|start| Some(value.split_once(start)?.1));
    let mut words = value.split([' ', '\n', ':', '/', '@', '=', '?', '&', ',']);
    has_enclosed_name(value)
        || words.any(is_variable)
        || tails.chain([value]).any(|text| is_variable(text) || is_reference(text) || is_example(text))
}

fn has_enclosed_name(value: &str) -> bool {
    ENCLOSURES.iter().any(|(open, close)| {
        value.split(open).skip(1).filter_map(|rest| rest.split_once(close)).any(|(inside, _)| {
            // A default, a filter or an argument may follow the name, as in `${NAME:-text}`.
            let name = inside.trim_start_matches([' ', '.']).split([':', '-', '|', '(', '[', ' ']).next();
            // In a template, `${query.amount}` is a price.
            let is_part = inside.contains('.') && is_template(&format!("{{{inside}}}"));
            name.is_some_and(is_name) && !is_part
        })
    })
}

fn is_variable(word: &str) -> bool {
    let inside = |(open, close)| word.strip_prefix(open)?.strip_suffix(close);
    let bare = word.trim_matches(['{', '}']);
    let prefixed = ["$", "env:", "env."].into_iter().filter_map(|start| bare.strip_prefix(start));
    let mut names = WORD_ENCLOSURES.into_iter().filter_map(inside).chain(prefixed);
    let is_description =
        inside(("<", ">")).is_some_and(|text| text.len() > 2 && is_name(text.trim_matches(['<', '>'])));
    is_description || (names.any(|name| is_variable_name(name.trim())) && !is_template(word))
}

/// `TOKEN` or `hook_token`. `$ecret` is a password, `$filter` is part of a URL, and `env:prod` is a tag.
fn is_variable_name(name: &str) -> bool {
    let is_snake_case = name == name.to_lowercase() && (name.contains('_') || names_a_secret(name));
    name.len() > 2 && is_name(name) && (name == name.to_uppercase() || is_snake_case)
}

pub(super) fn names_a_secret(text: &str) -> bool {
    let text = text.to_lowercase();
    ["secret", "token", "key", "password"].iter().any(|noun| text.contains(noun))
}

fn is_template(text: &str) -> bool {
    text.parse::<Template>().is_ok_and(|template| !template.is_literal())
}

/// Words, as against random text or a UUID, which have more digits.
fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "_-. ".contains(c))
        && text.chars().filter(char::is_ascii_digit).count() <= 3
}

fn is_reference(text: &str) -> bool {
    let text = text.to_lowercase().replace(' ', "");
    REFERENCES.split(' ').any(|start| text.starts_with(start))
}

fn is_example(text: &str) -> bool {
    let is_blanked = text == "…" || (text.len() > 2 && text.chars().all(|c| "xX*.•".contains(c)));
    let letters = text.to_lowercase().replace(['_', '-', ' ', '!'], "");
    let is_instruction = letters.starts_with("your") || letters.starts_with("replacewith") || letters.ends_with("here");
    is_blanked
        || matches!(text, "TODO" | "FIXME" | "TBD")
        || EXAMPLES.split(' ').any(|example| example == letters)
        || (is_name(text) && names_a_secret(text) && is_instruction)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_usual_forms_are_placeholders() {
        let forms = "${TOKEN};${token};${A:-text};$TOKEN;$hook_token;%TOKEN%;$(cat token);$(cat /run/token);$env:TOKEN;\
            {{ token }};{{.Token}};{{ env \"TOKEN\" }};${{ secrets.TOKEN }};{$TOKEN};{env.TOKEN};{TOKEN};#{TOKEN}#;\
            <%= ENV['TOKEN'] %>;%(token)s;%env(TOKEN)%;@TOKEN@;__TOKEN__;<your secret>;[TOKEN];env:TOKEN;\
            { env = \"TOKEN\" };{ file = 'a' };file:/run/token;op://vault/item;process.env.TOKEN;CHANGE_ME;undefined;\
            whsec_...;whsec_xxxx;********;YOUR_SECRET_HERE;your-webhook-secret;whsec_${KEY};whsec_$KEY;Bearer $TOKEN;\
            $token;{token};TODO;\
            Bearer <token>;user:${PASSWORD};nats://user:$PASSWORD@host;https://host/hooks/${TOKEN}/{source}";
        for form in forms.split(';') {
            assert!(is_placeholder(form), "{form}");
        }
    }

    #[test]
    fn secrets_and_templates_are_not() {
        let values = "s;secret;$ecret;pa$$word;$2b$12$N9qo8uLOickgx2ZMRZoMye;a<bc>d;x{y}z;100%;*/*;{\"a\":1};\
            {3F2504E0-4F89-11D3-9A0C-0305E82C3301};It's a Secret to Everybody;{source};{tenant};[prod];env:prod;todo;http://host/__health__;\
            Bearer {header.X-Token};\
            ${/amount};${query.amount};http://[::1]:3000/{source}[/{type}]?$filter=a&b=%C3%A9;Bob <bob@example.com>";
        for value in values.split(';') {
            assert!(!is_placeholder(value), "{value}");
        }
    }

    #[test]
    fn generated_passwords_are_not() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..1000 {
            let password: String = (0..24).map(|_| random.char('!'..='~')).collect();
            assert!(!is_placeholder(&password), "{password}");
        }
    }
}
