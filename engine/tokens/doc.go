// Package tokens counts tokens the way the host does, so that an engine's
// estimates and its budget are in one unit.
//
// The unit is OpenAI's o200k encoding. Models with another tokenizer differ by
// a factor, which the host learns from the usage they report.
//
// Attachments count as follows:
//
//   - An image in PNG, JPEG, GIF or WebP: one for each square of 28 pixels, from 255 up to 4,784.
//   - A PDF: 2,000 a page.
//   - Audio and video: 32 and 300 a second. The length is read from WAV, MP3, FLAC, Ogg and MP4, and
//     otherwise guessed from the size.
//   - A text document: its text.
//   - Any other file, or a PDF whose pages are encrypted: 2,000 for each 200 KiB.
//   - A link, a file's id, or an image of another format: 1,600.
//   - Signatures, encrypted reasoning and encrypted search results: nothing. Their cost shows in the
//     model's usage.
package tokens
