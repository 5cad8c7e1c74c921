//! The methods that objects share, written once. Each macro is for a type with an `object` field.

macro_rules! object_methods {
    ($type:ty) => {
        impl $type {
            /// The context that this object belongs to.
            pub fn handle(&self) -> $crate::Handle {
                $crate::Handle { core: self.object.core().clone() }
            }

            /// Cancels every operation made before this call, polled yet or not. Each completes
            /// once, with its buffer and the count that moved, or with its result if it had
            /// succeeded already. The object stays usable.
            pub fn cancel(&self) {
                self.object.cancel();
            }

            /// Cancels as [`cancel`](Self::cancel) does, fails all later operations, and closes
            /// the descriptor for every clone. If that cuts a dropped write short, or leaves queued
            /// bytes that the system has no room for, the connection is reset.
            ///
            /// Without this call, the descriptor is closed when the last clone and operation are
            /// gone, and queued and dropped writes have been finished.
            pub fn close(&self) {
                self.object.close();
            }

            /// Waits until the descriptor has been released. This operation alone does not keep
            /// the object open, and only a cancel scope can cancel it. Dropping it changes nothing.
            pub fn closed(&self) -> $crate::io::Closed {
                $crate::io::Closed(self.object.wait_closed())
            }
        }
    };
}
pub(crate) use object_methods;

macro_rules! read_methods {
    ($type:ty) => {
        impl $type {
            /// Waits for bytes in the context's pool, or gives `None` at the end. No buffer is held
            /// while it waits, and nothing is copied.
            ///
            /// A cancel or a drop loses nothing: the next read gets the bytes. Reads complete in
            /// the order of their first polls, and each keeps its turn until its result is taken
            /// or it is dropped.
            #[inline]
            pub fn recv(&self) -> $crate::io::Recv {
                $crate::io::Recv::new(&self.object)
            }

            /// Appends what has arrived to `buffer`, up to its capacity, or growing it if it is
            /// full. Gives the count, which is 0 only at the end.
            ///
            /// A cancel returns the buffer unchanged. A drop loses no byte.
            #[inline]
            pub fn read_some<B: $crate::buf::ReadBuf>(&self, buffer: B) -> $crate::io::ReadSome<B> {
                $crate::io::ReadSome::new(&self.object, buffer)
            }

            /// Appends exactly `count` bytes to `buffer`, which grows as they arrive, or fails with
            /// [`UnexpectedEof`](std::io::ErrorKind::UnexpectedEof).
            ///
            /// On a cancel or any other error, the buffer has the bytes that came so far. After a
            /// drop, the next read gets them.
            #[inline]
            pub fn read_exact<B: $crate::buf::ReadBuf>(
                &self,
                buffer: B,
                count: usize,
            ) -> $crate::io::ReadExact<B> {
                $crate::io::ReadExact::new(&self.object, buffer, count)
            }

            /// Like [`read_exact`](Self::read_exact), but also appends what else has arrived: up to
            /// the buffer's capacity, or up to 64 KiB more if it has no room for `count`.
            pub fn read_at_least<B: $crate::buf::ReadBuf>(
                &self,
                buffer: B,
                count: usize,
            ) -> $crate::io::ReadAtLeast<B> {
                $crate::io::ReadAtLeast::new(&self.object, buffer, count)
            }

            /// Like [`read_exact`](Self::read_exact), but an end before `limit` is no error.
            pub fn read_up_to<B: $crate::buf::ReadBuf>(
                &self,
                buffer: B,
                limit: usize,
            ) -> $crate::io::ReadUpTo<B> {
                $crate::io::ReadUpTo::new(&self.object, buffer, limit)
            }

            /// Appends the rest of the stream. If that is more than `limit` bytes, it appends
            /// `limit` and fails with [`FileTooLarge`](std::io::ErrorKind::FileTooLarge).
            ///
            /// A cancel and a drop do what they do to [`read_exact`](Self::read_exact).
            pub fn read_to_end<B: $crate::buf::ReadBuf>(
                &self,
                buffer: B,
                limit: usize,
            ) -> $crate::io::ReadToEnd<B> {
                $crate::io::ReadToEnd::new(&self.object, buffer, limit)
            }

            /// Appends the bytes up to and including `delimiter`, and gives their count. What
            /// follows is left for the next read.
            ///
            /// It fails with [`NotFound`](std::io::ErrorKind::NotFound) if the delimiter does not
            /// end within `limit` bytes. If the stream ends first, it appends what there was and
            /// fails with [`UnexpectedEof`](std::io::ErrorKind::UnexpectedEof). After any other
            /// error, a cancel or a drop, nothing has been appended and the next read gets it all.
            #[inline]
            pub fn read_until<B: $crate::buf::ReadBuf>(
                &self,
                buffer: B,
                delimiter: impl $crate::io::Delimiter,
                limit: usize,
            ) -> $crate::io::ReadUntil<B> {
                $crate::io::ReadUntil::new(&self.object, buffer, delimiter, limit)
            }
        }

        impl $crate::io::ReadStream for $type {
            type Recv = $crate::io::Recv;

            #[inline]
            fn recv(&self) -> Self::Recv {
                self.recv()
            }

            fn unread(&self, chunk: $crate::buf::Chunk) {
                self.object.unread(chunk.into());
            }

            fn __splice_from(
                &self,
                _: $crate::io::traits::Internal,
            ) -> Option<$crate::io::traits::Own<'_>> {
                Some($crate::io::traits::Own(&self.object))
            }
        }
    };
}
pub(crate) use read_methods;

macro_rules! write_methods {
    ($type:ty) => {
        impl $type {
            /// Sends as much of `buffer` as the system takes in one call, and gives the count.
            ///
            /// A cancel that comes in time reports that nothing moved. After a drop, a part may
            /// have been sent.
            #[inline]
            pub fn write_some<B: $crate::buf::WriteBuf>(
                &self,
                buffer: B,
            ) -> $crate::io::WriteSome<B> {
                $crate::io::WriteSome::new(&self.object, buffer)
            }

            /// Sends all of `buffer`, and gives its length. Writes go out in the order of their
            /// first polls, and never interleave.
            ///
            /// A cancel reports how many bytes were sent. A dropped write is withdrawn if it has
            /// sent nothing, and is otherwise finished within the context's
            /// [`linger`](crate::Builder::linger); its error goes to the next write or shutdown.
            #[inline]
            pub fn write_all<B: $crate::buf::WriteBuf>(
                &self,
                buffer: B,
            ) -> $crate::io::WriteAll<B> {
                $crate::io::WriteAll::new(&self.object, buffer)
            }

            /// Waits until the system has all that was queued or written earlier, and reports the
            /// failure of a queued or dropped write. A cancel or a drop affects none of those.
            pub fn flush(&self) -> $crate::io::Flush {
                $crate::io::Flush::new(&self.object)
            }

            /// Ends the writing side once the earlier writes have gone out. A cancel or a drop
            /// before then leaves it open.
            pub fn shutdown(&self) -> $crate::io::Shutdown {
                $crate::io::Shutdown::new(&self.object)
            }
        }

        $crate::io::queue::queue_methods!($type, Source, $crate::io::Flush);

        impl $crate::io::WriteStream for $type {
            type WriteAll<B: $crate::buf::Contents> = $crate::io::WriteAll<B>;
            type Shutdown = $crate::io::Shutdown;

            #[inline]
            fn write_all<B: $crate::buf::WriteBuf>(&self, buffer: B) -> Self::WriteAll<B> {
                self.write_all(buffer)
            }

            fn shutdown(&self) -> Self::Shutdown {
                self.shutdown()
            }

            #[inline]
            fn __queue_small(
                &self,
                message: $crate::io::traits::Small<'_>,
            ) -> std::io::Result<bool> {
                $crate::driver::queueing::Target::Source(&self.object).queue_small(message.0)
            }

            fn __send_lent(&self, bytes: $crate::io::traits::Lent<'_>) -> std::io::Result<usize> {
                self.object.send_lent(bytes.0)
            }

            fn __splice_to(
                &self,
                _: $crate::io::traits::Internal,
            ) -> Option<$crate::io::traits::Own<'_>> {
                Some($crate::io::traits::Own(&self.object))
            }
        }
    };
}
pub(crate) use write_methods;
