//! The methods that objects share, written once. Each macro is for a type with an `object` field.

macro_rules! object_methods {
    ($type:ty $(, $generic:ident: $bound:path)?) => {
        impl$(<$generic: $bound>)? $type {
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

            /// Waits until the descriptor has been released or, for a dropped TCP connection, until the
            /// system has all of its bytes and its end. This operation alone does not keep
            /// the object open, and only a cancel scope can cancel it. Dropping it changes nothing.
            ///
            /// On a stream that has no reset, it fails if accepted bytes were lost and no other call
            /// has reported that. Otherwise the context's [hook](crate::Builder::on_error) is told.
            pub fn closed(&self) -> $crate::io::futures::Closed {
                $crate::io::futures::Closed(self.object.wait_closed())
            }
        }
    };
}
pub(crate) use object_methods;

macro_rules! read_methods {
    ($type:ty $(, $generic:ident: $bound:path)?) => {
        impl$(<$generic: $bound>)? $type {
            /// A [`Reader`](crate::io::Reader), which takes lines and frames out of this stream
            /// without copying them.
            pub fn reader(&self) -> $crate::io::Reader<Self> {
                $crate::io::ReadStream::reader(self)
            }

            /// Waits for bytes in the context's pool, or gives `None` at the end. No buffer is held
            /// while it waits, and nothing is copied.
            ///
            /// A cancel or a drop loses nothing: the next read gets the bytes. Reads complete in
            /// the order of their first polls, except that one which is no longer polled is passed over.
            #[inline]
            pub fn recv(&self) -> $crate::io::futures::Recv {
                $crate::io::futures::Recv::new((&self.object).into())
            }

            /// Appends what has arrived to `buffer`, up to its capacity, or growing it if it is
            /// full. Gives the count, which is 0 only at the end.
            ///
            /// A cancel returns the buffer unchanged. A drop loses no byte.
            #[inline]
            pub fn read_some<B: $crate::buf::ReadBuf>(&self, buffer: B) -> $crate::io::futures::Read<B> {
                $crate::io::ReadStreamExt::read_some(self, buffer)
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
            ) -> $crate::io::futures::Read<B> {
                $crate::io::ReadStreamExt::read_exact(self, buffer, count)
            }

            /// Like [`read_exact`](Self::read_exact), but also appends what else has arrived: up to
            /// the buffer's capacity, or up to 64 KiB more if it has no room for `count`.
            pub fn read_at_least<B: $crate::buf::ReadBuf>(
                &self,
                buffer: B,
                count: usize,
            ) -> $crate::io::futures::Read<B> {
                $crate::io::ReadStreamExt::read_at_least(self, buffer, count)
            }

            /// Like [`read_exact`](Self::read_exact), but an end before `limit` is no error.
            pub fn read_up_to<B: $crate::buf::ReadBuf>(
                &self,
                buffer: B,
                limit: usize,
            ) -> $crate::io::futures::Read<B> {
                $crate::io::ReadStreamExt::read_up_to(self, buffer, limit)
            }

            /// Appends the rest of the stream. If that is more than `limit` bytes, it appends
            /// `limit` and fails with [`FileTooLarge`](std::io::ErrorKind::FileTooLarge).
            ///
            /// A cancel and a drop do what they do to [`read_exact`](Self::read_exact).
            pub fn read_to_end<B: $crate::buf::ReadBuf>(
                &self,
                buffer: B,
                limit: usize,
            ) -> $crate::io::futures::Read<B> {
                $crate::io::ReadStreamExt::read_to_end(self, buffer, limit)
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
            ) -> $crate::io::futures::ReadUntil<B> {
                $crate::io::ReadStreamExt::read_until(self, buffer, delimiter, limit)
            }
        }

        impl$(<$generic: $bound>)? $crate::io::ReadStream for $type {
            type Recv = $crate::io::futures::Recv;

            #[inline]
            fn recv(&self) -> Self::Recv {
                self.recv()
            }

            fn unread(&self, chunk: $crate::buf::Chunk) {
                $crate::driver::target::Target::from(&self.object).unread(chunk.into_shared());
            }

            #[inline]
            fn native_input(&self) -> Option<$crate::io::Native<'_>> {
                Some($crate::io::Native((&self.object).into()))
            }
        }
    };
}
pub(crate) use read_methods;

macro_rules! write_methods {
    ($type:ty $(, $generic:ident: $bound:path)?) => {
        impl$(<$generic: $bound>)? $type {
            /// Sends as much of `buffer` as the system takes in one call, and gives the count.
            ///
            /// A cancel that comes in time reports that nothing moved. After a drop, a part may
            /// have been sent.
            #[inline]
            pub fn write_some<B: $crate::buf::WriteBuf>(
                &self,
                buffer: B,
            ) -> $crate::io::futures::Write<B> {
                $crate::io::futures::Write::new((&self.object).into(), buffer, $crate::driver::Extent::Some)
            }

            /// Sends all of `buffer`, and gives its length. Writes go out in the order of their
            /// first polls, and never interleave.
            ///
            /// A cancel reports how many bytes were sent. A dropped write is withdrawn if it has
            /// sent nothing, and is otherwise finished, unless the reader is silent for the context's
            /// [`linger`](crate::Builder::linger). Its error goes to the next write or shutdown.
            #[inline]
            pub fn write_all<B: $crate::buf::WriteBuf>(
                &self,
                buffer: B,
            ) -> $crate::io::futures::Write<B> {
                $crate::io::futures::Write::new((&self.object).into(), buffer, $crate::driver::Extent::All)
            }

            /// Waits until the system has all that was queued or written earlier, and reports the
            /// failure of a queued or dropped write. A cancel or a drop affects none of those.
            pub fn flush(&self) -> $crate::io::futures::Flush {
                $crate::io::futures::Flush::new((&self.object).into())
            }

            /// Ends the writing side once the earlier writes have gone out. A cancel or a drop
            /// before then leaves it open.
            pub fn shutdown(&self) -> $crate::io::futures::Shutdown {
                $crate::io::futures::Shutdown::new((&self.object).into())
            }

            /// Adds `buffer` to the write queue, and is ready at once unless the queue is at its
            /// [limit](Self::set_queue_limit). An empty queue takes a message of any size.
            ///
            /// Queued bytes go out by themselves, at the latest when this thread's present batch of
            /// jobs ends, and in order among the other writes. Small messages are copied together,
            /// and large ones are sent from where they are. If sending fails, what is queued is
            /// discarded, and the next queue, write, flush or shutdown gets the error. They are
            /// still delivered after the stream is dropped, and at the end of [`run`](crate::run).
            ///
            /// A message is taken whole or not at all. A cancel or a drop while it waits for room
            /// sends none of it; neither takes back what the queue has already.
            #[inline]
            pub fn queue<B: $crate::buf::WriteBuf>(&self, buffer: B) -> $crate::io::futures::Queue<B> {
                $crate::io::WriteStream::queue(self, buffer)
            }

            /// Like [`queue`](Self::queue), with a copy of `bytes`.
            #[inline]
            pub fn queue_slice<'a>(&'a self, bytes: &'a [u8]) -> $crate::io::futures::QueueSlice<'a> {
                $crate::io::WriteStream::queue_slice(self, bytes)
            }

            /// Like [`queue`](Self::queue), but never waits. At the limit it fails with
            /// [`WouldBlock`](std::io::ErrorKind::WouldBlock), and gives the buffer back.
            #[inline]
            pub fn try_queue<B: $crate::buf::WriteBuf>(
                &self,
                buffer: B,
            ) -> Result<(), $crate::buf::BufError<B>> {
                $crate::io::WriteStream::try_queue(self, buffer)
            }

            /// How many queued bytes the system does not have yet.
            pub fn queued(&self) -> usize {
                $crate::io::WriteStream::queued(self)
            }

            /// Sets how many bytes may be queued before a further message must wait, for every
            /// clone. The default is 256 KiB.
            pub fn set_queue_limit(&self, bytes: usize) {
                $crate::io::WriteStream::set_queue_limit(self, bytes);
            }
        }

        impl$(<$generic: $bound>)? $crate::io::WriteStream for $type {
            type WriteAll<B: $crate::buf::Contents> = $crate::io::futures::Write<B>;
            type Shutdown = $crate::io::futures::Shutdown;

            #[inline]
            fn write_all<B: $crate::buf::WriteBuf>(&self, buffer: B) -> Self::WriteAll<B> {
                self.write_all(buffer)
            }

            fn shutdown(&self) -> Self::Shutdown {
                self.shutdown()
            }

            #[inline]
            fn native_output(&self) -> Option<$crate::io::Native<'_>> {
                Some($crate::io::Native((&self.object).into()))
            }
        }
    };
}
pub(crate) use write_methods;
