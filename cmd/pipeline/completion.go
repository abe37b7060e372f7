package main

import (
	"cmp"
	"context"
	"net/http"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/turnpipe/turnpipe/internal/gateway"
)

// completeTimeout keeps a gateway that is slow or gone from holding up the shell.
const completeTimeout = 2 * time.Second

// addCompletions has the shell ask the gateway for the first argument of each verb
// that takes a session's key or a plugin's id there.
func addCompletions(cmd *cobra.Command) {
	for _, sub := range cmd.Commands() {
		addCompletions(sub)
	}
	_, usage, _ := strings.Cut(cmd.Use, " ")
	first, _, _ := strings.Cut(usage, " ")
	list := map[string]string{"KEY": "/api/v1/sessions?limit=5000", "ID": "/api/v1/plugins"}[strings.Trim(first, "[]")]
	if list == "" {
		return
	}
	cmd.ValidArgsFunction = func(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
		if len(args) > 0 || cmd.Flag("server") == nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return namesIn(cmd, list, typed), cobra.ShellCompDirectiveNoFileComp
	}
}

func namesIn(cmd *cobra.Command, list, typed string) (names []cobra.Completion) {
	ctx, cancel := context.WithTimeout(cmd.Context(), completeTimeout)
	defer cancel()
	flag := func(name string) string { return cmd.Flag(name).Value.String() }
	c := &client{server: flag("server"), ca: flag("ca"), tenant: flag("tenant")}
	c.http = c.trusting
	page, _ := call[gateway.Page[struct{ Key, ID string }]](ctx, c, http.MethodGet, list, nil) // then there is nothing to offer
	for _, item := range page.Data {
		if name := cmp.Or(item.Key, item.ID); strings.HasPrefix(name, typed) && isPlainWord(name) {
			names = append(names, name)
		}
	}
	return names
}

// isPlainWord is false of what a shell would give a meaning. Bash expands what it is offered.
func isPlainWord(name string) bool {
	return name == oneLine(name) && !strings.ContainsAny(name, " $`\\\"'*?[]{}()<>|&;!~#")
}
