//! Reading CDR from a body that cannot be trusted.

use super::{ByteOrder, CdrError, CdrErrorKind, Depth, SPARE_ELEMENTS, padding};
use serde::de::{self, Deserialize, DeserializeSeed, IntoDeserializer, Visitor};

type Result<T> = std::result::Result<T, CdrError>;

/// Reads a value that takes up all of `body`. Strings and byte strings may borrow from it.
pub fn decode_body<'de, T: Deserialize<'de>>(body: &'de [u8], order: ByteOrder) -> Result<T> {
    let mut reader = Reader::new(body, order);
    let value = reader.read()?;
    reader.finish()?;
    Ok(value)
}

/// Reads the values of one body in turn.
pub(crate) struct Reader<'de> {
    rest: &'de [u8],
    body_len: usize,
    order: ByteOrder,
    depth: Depth,
    /// The sum of the counts of the sequences and maps met so far.
    elements: usize,
}

impl<'de> Reader<'de> {
    #[inline]
    pub(crate) fn new(body: &'de [u8], order: ByteOrder) -> Self {
        Self { rest: body, body_len: body.len(), order, depth: Depth::default(), elements: 0 }
    }

    pub(crate) fn read<T: Deserialize<'de>>(&mut self) -> Result<T> {
        T::deserialize(&mut *self).map_err(|error| error.at(self.offset()))
    }

    /// Checks that nothing is left.
    #[inline]
    pub(crate) fn finish(self) -> Result<()> {
        match self.rest.len() {
            0 => Ok(()),
            left => Err(CdrError::from(CdrErrorKind::TrailingBytes(left)).at(self.offset())),
        }
    }

    #[inline]
    fn offset(&self) -> usize {
        self.body_len - self.rest.len()
    }

    #[inline]
    fn take(&mut self, len: usize) -> Result<&'de [u8]> {
        self.rest
            .split_off(..len)
            .ok_or_else(|| CdrErrorKind::Truncated(len - self.rest.len()).into())
    }

    /// The next number, as little-endian bytes. ACE leaves padding unset, so it is not checked.
    #[inline]
    fn number<const N: usize>(&mut self) -> Result<[u8; N]> {
        let padding = padding(self.offset(), N);
        let mut bytes = [0; N];
        bytes.copy_from_slice(&self.take(padding + N)?[padding..]);
        Ok(self.order.arrange(bytes))
    }

    #[inline]
    fn ulong(&mut self) -> Result<u32> {
        self.number().map(u32::from_le_bytes)
    }

    #[inline]
    fn boolean(&mut self) -> Result<bool> {
        match self.number()? {
            [0] => Ok(false),
            [1] => Ok(true),
            [other] => Err(CdrErrorKind::InvalidBool(other).into()),
        }
    }

    #[inline]
    fn octets(&mut self) -> Result<&'de [u8]> {
        let len = self.ulong()?;
        self.take(len as usize)
    }

    #[inline]
    fn string(&mut self) -> Result<&'de str> {
        match self.octets()? {
            // Some ORBs write the empty string this way, and ACE accepts it.
            [] => Ok(""),
            [text @ .., 0] => str::from_utf8(text).map_err(|_| CdrErrorKind::InvalidUtf8.into()),
            _ => Err(CdrErrorKind::UnterminatedString.into()),
        }
    }

    /// The count of a sequence or map, refused here if the body cannot account for it.
    #[inline]
    fn count(&mut self) -> Result<usize> {
        let count = self.ulong()? as usize;
        self.elements = self.elements.saturating_add(count);
        if self.elements > self.body_len + SPARE_ELEMENTS {
            return Err(CdrErrorKind::TooManyElements(self.elements).into());
        }
        Ok(count)
    }

    #[inline]
    fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.depth.enter()?;
        let value = read(self);
        self.depth.leave();
        value
    }

    /// Offers `count` items to `visit`. It must take them all, since none can be skipped.
    #[inline]
    fn items<T>(
        &mut self,
        count: usize,
        visit: impl FnOnce(&mut Items<'_, 'de>) -> Result<T>,
    ) -> Result<T> {
        self.nested(|reader| {
            let mut items = Items { reader, left: count };
            let value = visit(&mut items)?;
            match items.left {
                0 => Ok(value),
                _ => Err(de::Error::invalid_length(count, &"fewer elements")),
            }
        })
    }
}

macro_rules! read_numbers {
    ($($method:ident => $visit:ident($number:ty))*) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
            visitor.$visit(<$number>::from_le_bytes(self.number()?))
        }
    )*};
}

impl<'de> de::Deserializer<'de> for &mut Reader<'de> {
    type Error = CdrError;

    read_numbers! {
        deserialize_u8 => visit_u8(u8)
        deserialize_u16 => visit_u16(u16)
        deserialize_u32 => visit_u32(u32)
        deserialize_u64 => visit_u64(u64)
        deserialize_u128 => visit_u128(u128)
        deserialize_i8 => visit_i8(i8)
        deserialize_i16 => visit_i16(i16)
        deserialize_i32 => visit_i32(i32)
        deserialize_i64 => visit_i64(i64)
        deserialize_i128 => visit_i128(i128)
        deserialize_f32 => visit_f32(f32)
        deserialize_f64 => visit_f64(f64)
    }

    serde::forward_to_deserialize_any!(identifier ignored_any);

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value> {
        Err(CdrErrorKind::Unsupported("`untagged`, `tag`, `flatten` or a dynamic value").into())
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_bool(self.boolean()?)
    }

    fn deserialize_char<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        let code = self.ulong()?;
        visitor.visit_char(char::from_u32(code).ok_or(CdrErrorKind::InvalidChar(code))?)
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_borrowed_str(self.string()?)
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.deserialize_str(visitor)
    }

    fn deserialize_bytes<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_borrowed_bytes(self.octets()?)
    }

    fn deserialize_byte_buf<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.deserialize_bytes(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        if self.boolean()? {
            self.nested(|reader| visitor.visit_some(reader))
        } else {
            visitor.visit_none()
        }
    }

    fn deserialize_unit<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_unit()
    }

    fn deserialize_unit_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value> {
        visitor.visit_unit()
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value> {
        self.nested(|reader| visitor.visit_newtype_struct(reader))
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        let count = self.count()?;
        self.items(count, |items| visitor.visit_seq(items))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        let count = self.count()?;
        self.items(count, |items| visitor.visit_map(items))
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, len: usize, visitor: V) -> Result<V::Value> {
        self.items(len, |items| visitor.visit_seq(items))
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        len: usize,
        visitor: V,
    ) -> Result<V::Value> {
        self.deserialize_tuple(len, visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        // The names include aliases, so their number is only an upper bound.
        self.nested(|reader| visitor.visit_seq(Items { reader, left: fields.len() }))
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        visitor.visit_enum(self)
    }

    #[inline]
    fn is_human_readable(&self) -> bool {
        false
    }
}

impl<'de> de::EnumAccess<'de> for &mut Reader<'de> {
    type Error = CdrError;
    type Variant = Self;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Self)> {
        let index = IntoDeserializer::<CdrError>::into_deserializer(self.ulong()?);
        Ok((seed.deserialize(index)?, self))
    }
}

impl<'de> de::VariantAccess<'de> for &mut Reader<'de> {
    type Error = CdrError;

    #[inline]
    fn unit_variant(self) -> Result<()> {
        Ok(())
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value> {
        self.nested(|reader| seed.deserialize(reader))
    }

    fn tuple_variant<V: Visitor<'de>>(self, len: usize, visitor: V) -> Result<V::Value> {
        de::Deserializer::deserialize_tuple(self, len, visitor)
    }

    fn struct_variant<V: Visitor<'de>>(
        self,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        de::Deserializer::deserialize_struct(self, "", fields, visitor)
    }
}

/// The fields of a struct, the elements of a sequence or the entries of a map.
struct Items<'r, 'de> {
    reader: &'r mut Reader<'de>,
    left: usize,
}

impl<'de> de::SeqAccess<'de> for Items<'_, 'de> {
    type Error = CdrError;

    #[inline]
    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        if self.left == 0 {
            return Ok(None);
        }
        self.left -= 1;
        seed.deserialize(&mut *self.reader).map(Some)
    }

    /// Collections reserve room by this, so a count that the bytes left cannot back gives no hint.
    #[inline]
    fn size_hint(&self) -> Option<usize> {
        (self.left <= self.reader.rest.len()).then_some(self.left)
    }
}

impl<'de> de::MapAccess<'de> for Items<'_, 'de> {
    type Error = CdrError;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        de::SeqAccess::next_element_seed(self, seed)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value> {
        seed.deserialize(&mut *self.reader)
    }

    #[inline]
    fn size_hint(&self) -> Option<usize> {
        de::SeqAccess::size_hint(self)
    }
}
