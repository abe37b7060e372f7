// Package inspector is the web page that shows what each model call held, and why.
//
// The page is static, and reads the HTTP API like any client. Its source is the TypeScript
// in src, which "npm run build" compiles into assets. The result is committed, so that
// building the program needs only Go.
//
// # Changing the page
//
// A view of a whole session is a line in "views", in session.ts. With Node 20 or later, after npm ci:
//
//   - npm run build compiles the page.
//   - npm run check checks its types, and fails if the committed JavaScript is stale.
//   - npm run lint and npm run format check and mend the style.
//   - npm run test:browser tests it in the chromium on PATH, or in CHROMIUM, against the program in
//     TURNPIPE_BINARY or a new build.
//
// # What it relies on
//
// Messages are shown only as text. The Content Security Policy allows nothing from another origin, and
// no string to be parsed as markup. A token is kept in the tab's session storage. Every page asks
// /readyz every two seconds, and a banner says when the gateway is not ready or has been silent for
// five.
//
// Messages are shown before the backend's API merged or split them. For an imported turn, or one that a
// host committed without assemble, the chart estimates the context after it. Where bars would not fit,
// one shows the largest of several. On a row with no prompt of its own, such as a compaction, a search
// is of the next turn's first call.
// A search names its call in the address, so a link stays the same when the session moves on. The list
// keeps its order while it is scrolled or under the pointer.
//
// The log does not time a compaction as a whole, only its model calls. The calls after a turn appear
// with the session's next write, or after idle-flush. With an external NATS nothing records a gateway
// that has died, so Health lists it as down only if the page saw it alive. Without a quorum, no
// stream's figures are shown.
package inspector
