use crate::support::{ORDERS, body_of, frames_in, raw_frame};
use crate::value::{Marker, Pair, Record, Value, Wrapper};
use otus_rpc::__wire::{ByteOrder, Frame, Header, Kind, decode_body, encode_body, encode_frame};
use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

fn orders() -> impl Strategy<Value = ByteOrder> {
    select(&ORDERS)
}

fn headers() -> impl Strategy<Value = Header> {
    (select(&[Kind::Call, Kind::Reply, Kind::Error]), orders(), any::<u16>(), any::<u32>())
        .prop_map(|(kind, order, message_id, call_id)| Header { kind, order, message_id, call_id })
}

fn frames() -> impl Strategy<Value = Frame> {
    (headers(), vec(any::<u8>(), 0..100))
        .prop_map(|(header, body)| Frame { header, body: body.into() })
}

fn stream_of(frames: &[Frame]) -> Vec<u8> {
    frames.iter().flat_map(|frame| raw_frame(frame.header, &frame.body)).collect()
}

fn texts() -> impl Strategy<Value = String> {
    vec(any::<char>(), 0..6).prop_map(String::from_iter)
}

fn values() -> impl Strategy<Value = Value> {
    let leaves = prop_oneof![
        Just(Value::Nothing),
        any::<(u8, u64, u16, u32, u128)>()
            .prop_map(|(a, b, c, d, e)| Value::Unsigned(a, b, c, d, e)),
        any::<(i8, i16, i64, i32, i128)>().prop_map(|(a, b, c, d, e)| Value::Signed {
            a,
            b,
            c,
            d,
            e
        }),
        any::<(f32, f64)>().prop_map(|(single, double)| Value::Floats(single, double)),
        any::<bool>().prop_map(Value::Flag),
        any::<char>().prop_map(Value::Char),
        texts().prop_map(Value::Text),
        vec(any::<u8>(), 0..10).prop_map(|bytes| Value::Bytes(bytes.into())),
        any::<[u16; 3]>().prop_map(Value::Array),
        vec(vec(Just(()), 0..9), 0..3).prop_map(Value::Units),
    ];
    leaves.prop_recursive(4, 32, 4, |inner| {
        prop_oneof![
            proptest::option::of(inner.clone().prop_map(Box::new)).prop_map(Value::Maybe),
            vec(inner.clone(), 0..4).prop_map(Value::List),
            btree_map(texts(), inner.clone(), 0..4).prop_map(Value::Map),
            (any::<u8>(), any::<u16>(), inner).prop_map(|(a, b, inner)| {
                let record = Record { marker: Marker, pair: Pair(a, b), inner: Wrapper(inner) };
                Value::Record(record.into())
            }),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(0x0705),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn frames_survive_any_chunking(sent in vec(frames(), 0..6), chunk_len in 1..300usize) {
        prop_assert_eq!(frames_in(&stream_of(&sent), chunk_len), Ok(sent));
    }

    #[test]
    fn any_changed_byte_of_a_stream_is_caught(
        sent in vec(frames(), 1..4),
        at: Index,
        change in 1..=u8::MAX,
        chunk_len in 1..300usize,
    ) {
        let mut stream = stream_of(&sent);
        *at.get_mut(&mut stream) ^= change;
        prop_assert!(frames_in(&stream, chunk_len).is_err());
    }

    #[test]
    fn values_survive_sharing_a_write_buffer(sent in vec((headers(), values()), 1..4)) {
        let mut out = Vec::new();
        for (header, value) in &sent {
            encode_frame(&mut out, *header, value, u32::MAX).unwrap();
        }
        let frames = frames_in(&out, out.len()).unwrap();
        let received: Vec<_> = frames.iter().map(|f| (f.header, f.decode().unwrap())).collect();
        prop_assert_eq!(received, sent);
    }

    #[test]
    fn body_is_the_same_wherever_it_starts(value in values(), order in orders(), start in 0..9usize) {
        let mut out = vec![0xaa; start];
        encode_body(&mut out, order, &value).unwrap();
        prop_assert_eq!(out, [vec![0xaa; start], body_of(&value, order)].concat());
    }

    #[test]
    fn body_cut_short_or_extended_is_refused(value in values(), order in orders(), cut: Index) {
        let mut body = body_of(&value, order);
        prop_assert!(decode_body::<Value>(&body[..cut.index(body.len())], order).is_err());
        body.push(0);
        prop_assert!(decode_body::<Value>(&body, order).is_err());
    }

    #[test]
    fn damaged_body_takes_memory_in_proportion_to_its_length(
        value in values(),
        order in orders(),
        damage in vec(any::<(Index, u8)>(), 1..4),
    ) {
        let mut body = body_of(&value, order);
        for (at, byte) in damage {
            *at.get_mut(&mut body) = byte;
        }
        let used = allocation_counter::measure(|| drop(decode_body::<Value>(&body, order)));
        let allowed = 4 * size_of::<Value>() * body.len();
        prop_assert!(used.bytes_max <= allowed as u64, "{used:?}");
    }
}
