//! What a back end that performs every call itself needs of a descriptor.
