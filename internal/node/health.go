package node

import (
	"context"

	"github.com/turnpipe/turnpipe/internal/archive"
	"github.com/turnpipe/turnpipe/internal/gateway"
)

// nodeChecks are what this node adds to the gateway's checks of itself, causes before effects.
func (n *Node) nodeChecks() []gateway.NodeCheck {
	return []gateway.NodeCheck{n.checkStorage}
}

// deploymentChecks are what it adds to the checks of all that the nodes share.
func (n *Node) deploymentChecks() []gateway.DeploymentCheck {
	return []gateway.DeploymentCheck{n.checkMembers, n.checkSync}
}

func (n *Node) checkSync(ctx context.Context, _ gateway.Status) []archive.Finding {
	if warning := n.SyncWarning(ctx); warning != "" {
		return []archive.Finding{{Kind: "sync", Problem: warning, Remedy: "Have every NATS server sync each write, unless a power cut may cost acknowledged turns."}}
	}
	return nil
}
