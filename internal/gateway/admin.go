package gateway

// adminRoutes are those that operate the deployment.
func (g *Gateway) adminRoutes() map[string]methods { return map[string]methods{} }
