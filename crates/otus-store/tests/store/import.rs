use crate::process::*;
use crate::support::*;
use otus_store::KeyRange;
use std::collections::BTreeMap;
use std::process::Command;

fn import_readings(store: &Store) -> Command {
    call(
        store.server.local_addr(),
        &["import", "-", "--key", "plant/{tag}/{time}", "--value", "{value}"],
    )
}

#[test]
fn a_file_as_a_spreadsheet_saves_it_loads_as_a_clean_one_does() {
    let clean = "tag,time,value\nkessel ü,2027-01-31T08:00,81.5\npump,2027-01-31T08:00,-3\n";
    let expected = BTreeMap::from([
        ("plant/kessel ü/2027-01-31T08:00".into(), "81.5".into()),
        ("plant/pump/2027-01-31T08:00".into(), "-3".into()),
    ]);
    let utf16 = format!("\u{feff}{}", clean.replace(',', "\t"));
    let files: [Vec<u8>; 9] = [
        clean.trim_end().into(),
        format!("\u{feff}{}", clean.replace('\n', "\r\n")).into(),
        clean.replace('\n', "\r").into(),
        format!("sep=;\n{}", clean.replace(',', ";")).into(),
        clean.replace("tag,time,value", "\"Tag\", TIME ,\"Value\"\r").into(),
        format!("Readings, January\n,,\n\n{}", clean.replace('\n', ",\n,,,\n\n")).into(),
        clean.replace(',', " , ").into(),
        format!("{clean}\u{feff}{clean}").into(),
        utf16.encode_utf16().flat_map(u16::to_le_bytes).collect(),
    ];
    let store = Store::new();
    let client = store.admin();
    for file in files {
        succeeds(&mut import_readings(&store), &file);
        assert_eq!(records(&client), expected, "{}", file.escape_ascii());
        client.delete_range(KeyRange::new("")).unwrap();
    }
    let german = clean.replace(',', ";").replace('.', ",");
    succeeds(import_readings(&store).arg("--decimal-comma"), german.as_bytes());
    assert_eq!(records(&client), expected);
}

#[test]
fn a_failed_import_names_the_cause_the_line_and_what_it_stored() {
    let store = Store::new();
    let rows: [(&[u8], &str); 7] = [
        (b"b,,2", r#""time" is empty"#),
        (b"b,1", r#"the row ends before "value""#),
        (b"b,1,81,5", "the row has more cells"),
        (b"b,1,\"81,5\"", r#""value" is "81,5", whose comma"#),
        (b"b,31/01/2027 08:00,2", r#""time" is "31/01/2027 08:00", and such keys would not sort"#),
        (b"\xfc,1,2", r#""tag" is not UTF-8"#),
        (b"b,1,\"2", "a quote is never closed"),
    ];
    for (row, cause) in rows {
        let file =
            [b"tag,time,value\r\n\r\na,1,\"two\r\nlines\"\r\n\n", row, b"\r\nc,1,3\r\n"].concat();
        let message = format!("stored 1 records, from the rows up to line 3: line 6: {cause}");
        fails(&mut import_readings(&store), &file, &message);
        assert_eq!(Vec::from_iter(records(&store.admin()).into_keys()), ["plant/a/1"]);
    }
    fails(
        &mut import_readings(&store),
        b"Title\ntag;when;value\n",
        r#"no column "time": line 2 has"#,
    );
    fails(&mut import_readings(&store), b"tag,time,value,Value\n", "two columns are called");
    fails(&mut import_readings(&store), b"", "the file is empty");
}

#[test]
fn an_export_imports_back_to_the_same_records_and_has_no_formulas() {
    let texts = [
        "=1+1",
        "+1",
        "-A1",
        "@x",
        "-1.5",
        "'=1",
        "'",
        " a ",
        "a\r\n\"b\",;",
        "é\\n",
        "\t=1",
        "key",
        "1,5",
    ];
    let (source, target) = (Store::new(), Store::new());
    let mut edits = Vec::from_iter(texts.map(|text| put(text, text)));
    edits.extend([put("bytes", Vec::from_iter(0..=255)), put("empty", "")]);
    edits.extend((0..6000).map(|number| put(&format!("many/{number}"), number.to_string())));
    source.admin().batch(edits).unwrap();
    let export = |store: &Store| succeeds(&mut call(store.server.local_addr(), &["export"]), b"");
    let file = export(&source);
    for line in ["\"'=1+1\",\"'=1+1\"", "\"'@x\",\"'@x\"", "\"'-A1\",\"'-A1\"", "-1.5,-1.5"] {
        assert!(text(&file).lines().any(|found| found == line), "no {line}");
    }
    succeeds(&mut call(target.server.local_addr(), &["import", "-"]), &file);
    assert!(export(&target) == file);
    let (source, target) = (source.admin(), target.admin());
    for key in texts.into_iter().chain(["bytes", "empty"]) {
        assert_eq!(target.get(key).unwrap(), source.get(key).unwrap());
    }
}
