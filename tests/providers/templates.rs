use hookbox::model::Request;
use hookbox::template::{Names, Scope, Template};

use crate::support::post;

fn render(template: &str, request: &Request, item_at: usize) -> Option<String> {
    let names = Names { source: "shop", kind: "order.paid", caller: "" };
    template.parse::<Template>().unwrap().render(&Scope::of_event(request, item_at, names))
}

#[test]
fn each_part_reads_its_place() {
    let body = r#"{"a":{"b/c":[1.0,true,null,""],"~":"x\u00e9\/"},"big":1234567890123456789012345,"i\u0064":7}"#;
    let request = Request { subpath: "x/y".into(), ..post("k=a%2Fb+c&k=2", &[("X-Id", "9")], body) };
    for (template, expected) in [
        ("{/a/b~1c/0} {/a/b~1c/1} {/a/~0}", Some("1.0 true xé/")),
        ("{/big}:{/id}", Some("1234567890123456789012345:7")),
        ("{header.x-id}{header.X-ID}{query.k}", Some("99a/b c")),
        ("{source}/{type}/{subpath}", Some("shop/order.paid/x/y")),
        ("{/a/b~1c/2 | /a/b~1c/3 | caller | /id}", Some("7")),
        ("a[:{/nothing}][-{/id}]", Some("a-7")),
        ("http://[::1]:80/?a[]={/id}[&b[]={/id}]", Some("http://[::1]:80/?a[]=7&b[]=7")),
        ("{/a/b~1c}", Some(r#"[1.0,true,null,""]"#)),
        ("{/id}:{/nothing}", None),
        ("{../id}", None),
    ] {
        assert_eq!(render(template, &request, 0).as_deref(), expected, "{template}");
    }
}

#[test]
fn pointers_start_at_the_item_and_an_array_is_a_level() {
    let body = r#"{"team":"t","events":[{"id":1},{"id":2}]}"#;
    let (request, item_at) = (post("", &[], body), body.find(r#"{"id":2"#).unwrap());
    assert_eq!(render("{/id} {../0/id} {../../team}", &request, item_at).unwrap(), "2 1 t");
    assert_eq!(render("{hash}", &request, item_at), render("{hash}", &post("", &[], r#"{"id":2}"#), 0));
    assert_eq!(render("{../../../team}", &request, item_at), None);
}

#[test]
fn a_member_is_found_after_any_number_of_others() {
    let members: String = (0..200).map(|n| format!(r#""m{n}":{{"id":[{n}]}},"#)).collect();
    let request = post("", &[], format!(r#"{{{members}"id":"last"}}"#));
    assert_eq!(render("{/m63/id/0} {/m64/id/0} {/m199/id/0} {/id}", &request, 0).unwrap(), "63 64 199 last");
}

#[test]
fn forms_are_read_and_text_inside_json_is_not_a_form() {
    let form = post("", &[], "cmd=%2Fping&text=a+b&payload=%7B%22id%22%3A%22a%2Bb%22%7D");
    assert_eq!(render("{form.cmd} {form.text} {/id}", &form, 0).unwrap(), "/ping a b a+b");
    assert_eq!(render("{form.cmd}", &post("", &[], r#"{"text":"&cmd=x&"}"#), 0), None);
}

#[test]
fn escaping_sees_each_value_and_what_precedes_it() {
    let request = post("", &[], r#"{"id":"a/b"}"#);
    let scope = Scope::of_event(&request, 0, Names::default());
    let template: Template = "/x/{/id}[/{subpath}]/{subpath}".parse().unwrap();
    let rendered = template.render_escaped(&scope, |part| format!("<{}|{}>", part.before, part.value));
    assert_eq!(rendered.unwrap(), "/x/</x/|a/b>/");
    assert_eq!(template.render(&scope), None);
}

#[test]
fn a_template_describes_itself() {
    let facts = |text: &str| {
        let template: Template = text.parse().unwrap();
        assert_eq!(template.to_string(), text);
        (template.is_literal(), template.reads_body(), template.literal_prefix().to_owned())
    };
    assert_eq!(facts("http://[::1]/a"), (true, false, "http://[::1]/a".into()));
    assert_eq!(facts("http://a/[x{source}]"), (false, false, "http://a/".into()));
    assert_eq!(facts("[x{type|hash}]"), (false, true, String::new()));
}

#[test]
fn mistakes_say_what_would_be_right() {
    for (template, advice) in [
        ("{data.id}", "{/data/id}"),
        ("{/id", "`}`"),
        ("id}", "`{`"),
        ("{}", "empty"),
        ("{header.}", "needs a name"),
        ("{header.a b}", "not a header name"),
        ("[:{/a}", "`]`"),
        ("[{/a}[{/b}]]", "nested"),
        ("{/a~b}", "~0"),
    ] {
        let error = template.parse::<Template>().unwrap_err();
        assert!(error.contains(advice), "{template}: {error}");
    }
}

#[test]
fn a_part_can_be_what_follows_some_text() {
    let request = post("", &[("X-Id", "a:b:c")], r#"{"id":"7@lid_A_B","ran after noon":1}"#);
    for (template, expected) in [
        ("{/id after '@c.us_'|/id after '@lid_'}", Some("A_B")),
        ("{header.X-Id after ':'}", Some("b:c")),
        ("{/ran after noon}", Some("1")),
        ("{/id after 'B'}", None),
    ] {
        assert_eq!(render(template, &request, 0).as_deref(), expected, "{template}");
    }
}

#[test]
fn a_multipart_form_has_fields() {
    let body = "A preamble\r\n--a;b\r\nContent-Disposition: form-data; filename=\"; name=id\"; name=\"file\"\r\n\r\n\
                x --a;b\r\n--a;bc\r\n&id=inside\r\n\
                --a;b \r\ncontent-type: text/plain\r\ncontent-disposition: form-data; NAME=id\r\n\r\n7\r\n\
                --a;b\r\nContent-Disposition: form-data; name=\"empty\"\r\n\r\n\r\n\
                --a;b\r\nContent-Disposition: form-data; name=\"payload\"\r\n\r\n{\"n\":1}\r\n\
                --a;b\r\nContent-Disposition: form-data; name=\"id\"\r\n\r\n8\r\n--a;b--\r\n";
    let form = |body: &str| post("", &[("Content-Type", "Multipart/Form-Data; charset=utf-8; boundary=\"a;b\"")], body);
    for body in [body, &body.replace('\r', "")] {
        assert_eq!(render("{form.id}:{form.empty|form.gone|/n}", &form(body), 0).unwrap(), "7:1");
    }
    assert_eq!(render("{form.file}", &form(body), 0).unwrap(), "x --a;b\r\n--a;bc\r\n&id=inside");
    for end in 0..body.len() {
        assert!(render("{form.file}", &form(&body[..end]), 0).is_none_or(|file| file.starts_with("x --a;b")));
    }
    assert_eq!(render("{form.id}", &form(body.split_once("7\r\n").unwrap().0), 0), None);
    assert_eq!(render("{form.id}", &form("id=mislabelled"), 0).unwrap(), "mislabelled");
}
