//! Turns an artifact's bytes into text.

/// A file with a zero this near its start is taken to be binary.
const BYTES_SNIFFED: usize = 8 << 10;

pub struct Decoded {
    /// Without its byte-order mark, and with U+FFFD for whatever was not valid.
    pub text: String,
    /// Set to the encoding's name if some bytes were not valid in it.
    pub invalid_in: Option<&'static str>,
}

impl Decoded {
    /// Reads UTF-8, unless a byte-order mark names UTF-16.
    pub fn new(bytes: Vec<u8>) -> Self {
        let (text, encoding, had_errors) = encoding_rs::UTF_8.decode(&bytes);
        let invalid_in = had_errors.then(|| encoding.name());
        if text.as_bytes() == bytes {
            // Keeping the buffer halves the memory that a huge file takes.
            return Self {
                text: String::from_utf8(bytes).unwrap_or_default(),
                invalid_in,
            };
        }
        Self {
            text: text.into_owned(),
            invalid_in,
        }
    }

    pub fn is_binary(&self) -> bool {
        self.text.bytes().take(BYTES_SNIFFED).any(|byte| byte == 0)
    }
}
