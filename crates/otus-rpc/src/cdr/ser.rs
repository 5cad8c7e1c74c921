//! Writing CDR.

use super::{ByteOrder, CdrError, CdrErrorKind, Depth, MAX_ALIGN, SPARE_ELEMENTS, padding};
use serde::ser::{self, Serialize};

type Result<T = ()> = std::result::Result<T, CdrError>;

/// Appends `value` to `out`, aligned from where it starts. An error may leave part of it there.
pub fn encode_body<T: Serialize + ?Sized>(
    out: &mut Vec<u8>,
    order: ByteOrder,
    value: &T,
) -> Result {
    let mut writer = Writer { start: out.len(), out, order, depth: Depth::default(), elements: 0 };
    value.serialize(&mut writer)?;
    if writer.elements > writer.offset() + SPARE_ELEMENTS {
        return Err(CdrErrorKind::TooManyElements(writer.elements).into());
    }
    Ok(())
}

struct Writer<'out> {
    out: &'out mut Vec<u8>,
    /// Where the body starts in `out`.
    start: usize,
    order: ByteOrder,
    depth: Depth,
    /// The sum of the counts of the sequences and maps written so far.
    elements: usize,
}

#[inline]
fn wire_length(len: usize) -> Result<[u8; 4]> {
    u32::try_from(len).map(u32::to_le_bytes).map_err(|_| CdrErrorKind::TooLong(len).into())
}

impl<'out> Writer<'out> {
    #[inline]
    fn offset(&self) -> usize {
        self.out.len() - self.start
    }

    #[inline]
    fn number<const N: usize>(&mut self, little_endian: [u8; N]) {
        let padding = padding(self.offset(), N);
        if padding != 0 {
            // A store of fixed size is cheaper than a call to fill a few bytes.
            let aligned = self.out.len() + padding;
            self.out.extend_from_slice(&[0; MAX_ALIGN]);
            self.out.truncate(aligned);
        }
        self.out.extend_from_slice(&self.order.arrange(little_endian));
    }

    #[inline]
    fn nested<T: Serialize + ?Sized>(&mut self, value: &T) -> Result {
        self.depth.enter()?;
        value.serialize(&mut *self)?;
        self.depth.leave();
        Ok(())
    }

    #[inline]
    fn begin_fields(&mut self) -> Result<&mut Self> {
        self.depth.enter()?;
        Ok(self)
    }

    #[inline]
    fn begin_counted(&mut self) -> Result<Counted<'_, 'out>> {
        self.depth.enter()?;
        self.number([0; 4]);
        Ok(Counted { count_at: self.out.len() - 4, count: 0, writer: self })
    }
}

macro_rules! write_numbers {
    ($($method:ident($number:ty))*) => {$(
        #[inline]
        fn $method(self, value: $number) -> Result {
            self.number(value.to_le_bytes());
            Ok(())
        }
    )*};
}

impl<'w, 'out> ser::Serializer for &'w mut Writer<'out> {
    type Ok = ();
    type Error = CdrError;
    type SerializeSeq = Counted<'w, 'out>;
    type SerializeMap = Counted<'w, 'out>;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeTupleVariant = Self;
    type SerializeStruct = Self;
    type SerializeStructVariant = Self;

    write_numbers! {
        serialize_u8(u8) serialize_u16(u16) serialize_u32(u32) serialize_u64(u64)
        serialize_i8(i8) serialize_i16(i16) serialize_i32(i32) serialize_i64(i64)
        serialize_u128(u128) serialize_i128(i128) serialize_f32(f32) serialize_f64(f64)
    }

    #[inline]
    fn serialize_bool(self, value: bool) -> Result {
        self.serialize_u8(value.into())
    }

    #[inline]
    fn serialize_char(self, value: char) -> Result {
        self.serialize_u32(value.into())
    }

    #[inline]
    fn serialize_str(self, value: &str) -> Result {
        self.number(wire_length(value.len() + 1)?);
        // Otherwise the terminator could double a buffer that the text has just filled.
        self.out.reserve(value.len() + 1);
        self.out.extend_from_slice(value.as_bytes());
        self.serialize_u8(0)
    }

    #[inline]
    fn serialize_bytes(self, value: &[u8]) -> Result {
        self.number(wire_length(value.len())?);
        self.out.extend_from_slice(value);
        Ok(())
    }

    #[inline]
    fn serialize_none(self) -> Result {
        self.serialize_bool(false)
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result {
        self.serialize_bool(true)?;
        self.nested(value)
    }

    #[inline]
    fn serialize_unit(self) -> Result {
        Ok(())
    }

    #[inline]
    fn serialize_unit_struct(self, _: &'static str) -> Result {
        Ok(())
    }

    #[inline]
    fn serialize_unit_variant(self, _: &'static str, index: u32, _: &'static str) -> Result {
        self.serialize_u32(index)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &'static str, value: &T) -> Result {
        self.nested(value)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &'static str,
        index: u32,
        _: &'static str,
        value: &T,
    ) -> Result {
        self.serialize_u32(index)?;
        self.nested(value)
    }

    #[inline]
    fn serialize_seq(self, _: Option<usize>) -> Result<Counted<'w, 'out>> {
        self.begin_counted()
    }

    #[inline]
    fn serialize_map(self, _: Option<usize>) -> Result<Counted<'w, 'out>> {
        self.begin_counted()
    }

    #[inline]
    fn serialize_tuple(self, _: usize) -> Result<Self> {
        self.begin_fields()
    }

    #[inline]
    fn serialize_tuple_struct(self, _: &'static str, _: usize) -> Result<Self> {
        self.begin_fields()
    }

    #[inline]
    fn serialize_struct(self, _: &'static str, _: usize) -> Result<Self> {
        self.begin_fields()
    }

    #[inline]
    fn serialize_tuple_variant(
        self,
        _: &'static str,
        index: u32,
        _: &'static str,
        _: usize,
    ) -> Result<Self> {
        self.serialize_u32(index)?;
        self.begin_fields()
    }

    #[inline]
    fn serialize_struct_variant(
        self,
        name: &'static str,
        index: u32,
        variant: &'static str,
        len: usize,
    ) -> Result<Self> {
        self.serialize_tuple_variant(name, index, variant, len)
    }

    #[inline]
    fn is_human_readable(&self) -> bool {
        false
    }
}

/// Fields follow one another with no count and no names, whichever trait serde writes them by.
macro_rules! write_fields {
    ($($trait:ident::$method:ident($($name:ty)?))*) => {$(
        impl ser::$trait for &mut Writer<'_> {
            type Ok = ();
            type Error = CdrError;

            fn $method<T: Serialize + ?Sized>(&mut self, $(_: $name,)? value: &T) -> Result {
                value.serialize(&mut **self)
            }

            $(fn skip_field(&mut self, _: $name) -> Result {
                Err(CdrErrorKind::Unsupported("`skip_serializing_if`").into())
            })?

            #[inline]
            fn end(self) -> Result {
                self.depth.leave();
                Ok(())
            }
        }
    )*};
}

write_fields! {
    SerializeTuple::serialize_element()
    SerializeTupleStruct::serialize_field()
    SerializeTupleVariant::serialize_field()
    SerializeStruct::serialize_field(&'static str)
    SerializeStructVariant::serialize_field(&'static str)
}

/// An open sequence or map. Its count is filled in at the end, as an iterator may not know it.
struct Counted<'w, 'out> {
    writer: &'w mut Writer<'out>,
    count_at: usize,
    count: usize,
}

impl ser::SerializeSeq for Counted<'_, '_> {
    type Ok = ();
    type Error = CdrError;

    fn serialize_element<T: Serialize + ?Sized>(&mut self, value: &T) -> Result {
        self.count += 1;
        value.serialize(&mut *self.writer)
    }

    #[inline]
    fn end(self) -> Result {
        let Self { writer, count_at, count } = self;
        writer.out[count_at..][..4].copy_from_slice(&writer.order.arrange(wire_length(count)?));
        writer.elements = writer.elements.saturating_add(count);
        writer.depth.leave();
        Ok(())
    }
}

impl ser::SerializeMap for Counted<'_, '_> {
    type Ok = ();
    type Error = CdrError;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result {
        ser::SerializeSeq::serialize_element(self, key)
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result {
        value.serialize(&mut *self.writer)
    }

    #[inline]
    fn end(self) -> Result {
        ser::SerializeSeq::end(self)
    }
}
