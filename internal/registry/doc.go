// Package registry knows the plugins: which exist, which fills each slot, and which
// are quarantined. It holds the one rule that picks the engine for an operation.
//
// Installations and slots are shared, in the control log. A quarantine belongs to
// this process, and to one tenant unless the plugin can serve none.
//
// Each record of the control log holds the whole state, so only the last 1,000 are kept. A session's
// own engine counts while the control log has the grant that the session recorded, so an uninstall
// writes to no session. The next turn logs engine.revoked. An engine that a session has chosen stays in
// the list until it is uninstalled.
//
// Losing the last worker during a call quarantines a plugin for all tenants. A refused registration
// becomes the plugin's problem in the list, unless it has sound workers.
package registry
