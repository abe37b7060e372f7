package node

import "github.com/nats-io/nats.go"

// ConnectToLog lets a test count what the log's stream really holds.
func (n *Node) ConnectToLog() (*nats.Conn, error) { return n.connect(logAccount) }

// SyncsAlways reports whether the server syncs each write before it acknowledges.
func (n *Node) SyncsAlways() bool { return n.nats.current().JetStreamConfig().SyncAlways }

// ShutDownJetStream does what the server does to itself when its disk is full.
func (n *Node) ShutDownJetStream() error { return n.nats.current().ShutdownJetStream() }
