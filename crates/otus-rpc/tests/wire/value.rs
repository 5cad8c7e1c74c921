//! A type that uses every shape in serde's data model. The fuzz targets share it.

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Value {
    Nothing,
    Unsigned(u8, u64, u16, u32, u128),
    Signed { a: i8, b: i16, c: i64, d: i32, e: i128 },
    Floats(f32, f64),
    Flag(bool),
    Char(char),
    Text(String),
    Bytes(Bytes),
    Array([u16; 3]),
    Units(Vec<Vec<()>>),
    Maybe(Option<Box<Value>>),
    List(Vec<Value>),
    Map(BTreeMap<String, Value>),
    Record(Box<Record>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Record {
    pub(crate) marker: Marker,
    pub(crate) pair: Pair,
    pub(crate) inner: Wrapper,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Marker;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Pair(pub(crate) u8, pub(crate) u16);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Wrapper(pub(crate) Value);
