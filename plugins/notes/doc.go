// Package notes is a memory plugin that searches a folder of Markdown files.
//
// The default tenant's notes are the folder's own. Another tenant's are under
// tenants/<name>, where the default tenant does not look.
//
// A passage is a paragraph, and is also found by its file's name and the headings above it. Hits name
// their file and line. Files may be UTF-8, or UTF-16 with a byte-order mark, and have any line endings.
// In a large folder an edit shows after twenty times as long as it takes to list the folder. A search
// waits up to 2 s for the new index, and then uses the old one.
package notes
