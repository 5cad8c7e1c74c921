use std::io::Write;

use bytes::{Buf, BufMut, Bytes};
use otus::buf::Chain;

use crate::support::*;

#[test]
fn linking_cloning_and_splitting_copy_nothing() {
    let body = Bytes::from(pattern(100));
    let mut chain = Chain::from_iter([body.clone()]);
    let clone = chain.clone();
    assert_eq!(chain.split_to(40).into_bytes().as_ptr(), body.as_ptr());
    let mut joined = Chain::new();
    joined.append(chain);
    assert_eq!(joined.copy_to_bytes(10).as_ptr(), body[40..].as_ptr());
    assert_eq!((joined.len(), clone.len(), clone.chunk().as_ptr()), (50, 100, body.as_ptr()));
}

#[test]
fn numbers_written_at_one_cursor_are_read_at_the_other_across_pieces() {
    let mut chain = Chain::from_iter([vec![1]]);
    chain.put_u8(2);
    chain.put_u32_le(7);
    chain.put_bytes(b'-', 100);
    write!(chain, "{}", 42).unwrap();
    assert_eq!((chain.get_u16(), chain.get_u32_le()), (0x102, 7));
    assert_eq!(chain.into_bytes(), "-".repeat(100) + "42");
}

#[test]
fn a_chain_behaves_as_a_plain_buffer_however_it_is_put_together() {
    for seed in 0..300 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut chain, mut plain) = (Chain::new(), Vec::new());
        for _ in 0..60 {
            let bytes: Vec<u8> = (0..random.usize(0..6)).map(|_| random.u8(..)).collect();
            let count = random.usize(0..=plain.len());
            match random.usize(0..7) {
                0 => plain.extend(bytes.iter().inspect(|&&byte| chain.put_u8(byte))),
                1 => {
                    chain.push_back(bytes.clone());
                    plain.extend(bytes);
                }
                2 => {
                    chain.push_front(bytes.clone());
                    plain.splice(..0, bytes);
                }
                3 => {
                    chain.advance(count / 4);
                    plain.drain(..count / 4);
                }
                4 => assert_eq!(chain.copy_to_bytes(count), plain.drain(..count).as_slice()),
                5 => {
                    let front = chain.split_to(count);
                    chain.append(front);
                    plain.rotate_left(count);
                }
                _ => chain = chain.split_to(usize::MAX),
            }
            assert!(chain.pieces().all(|piece| !piece.is_empty()), "seed {seed}");
            assert_eq!(chain.clone().into_bytes(), plain, "seed {seed}");
            assert_eq!(chain, Chain::from_iter([plain.clone()]), "seed {seed}");
            assert_ne!(chain, Chain::from_iter([plain.clone(), vec![0]]), "seed {seed}");
        }
    }
}

#[test]
fn one_call_writes_any_number_of_uneven_pieces_or_none() {
    on_every_context(|ctx| {
        let (stream, peer) = with_peer(&ctx);
        let reader = thread::spawn(|| read_to_end(peer).unwrap());
        assert_eq!(ctx.block_on(stream.write_all(Chain::new())).unwrap().0, 0);
        let chain: Chain = (0..3000).map(|index| vec![index as u8; index % 3 + 1]).collect();
        let (count, returned) = ctx.block_on(stream.write_some(chain.clone())).unwrap();
        assert_eq!((count, &returned), (6000, &chain));
        ctx.block_on(stream.shutdown()).unwrap();
        assert_eq!(reader.join().unwrap(), chain.into_bytes());
    });
}
