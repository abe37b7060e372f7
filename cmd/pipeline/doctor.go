package main

import (
	"net/http"

	"github.com/spf13/cobra"

	"github.com/turnpipe/turnpipe/internal/gateway"
)

func doctorCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "doctor", Short: "Say what is wrong with the deployment, and what to do", Args: takes(0)}
	c := newClient(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		d, err := call[gateway.Diagnosis](cmd.Context(), c, http.MethodGet, adminPath+"doctor", nil)
		if err != nil {
			return err
		}
		return c.report(cmd, d, d.Findings, deploymentRows(d.Status)...)
	}
	return cmd
}
