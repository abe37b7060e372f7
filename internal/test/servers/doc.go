// Package servers tests the gateway against real model servers. Its tests skip unless
// scripts/servers-e2e runs them, in a network namespace.
package servers
