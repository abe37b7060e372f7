package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/tidwall/gjson"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/gateway"
)

// maxLineBytes bounds a line of input or of a stream.
const maxLineBytes = 32 << 20

// chat talks to one session, sending only each new message.
type chat struct {
	*client
	session, model, system string
	out, notices           io.Writer
}

func chatCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "chat [MESSAGE...]", Short: "Talk to a session",
		Long: `Talk to a session: one message from the arguments, or one from each line of input.
/compact [focus] summarises the older messages, /new starts again, and /quit ends.`,
	}
	c := &chat{client: newClient(cmd)}
	c.header = http.Header{"X-Session-History": {"delta"}} // whatever other clients of the session send
	cmd.Flags().StringVarP(&c.session, "session", "s", "default", "session `key`")
	cmd.Flags().StringVarP(&c.model, "model", "m", "", "`model` (default: the first that the gateway lists)")
	cmd.Flags().StringVar(&c.system, "system", "", "system `prompt`")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		c.out, c.notices = cmd.OutOrStdout(), cmd.ErrOrStderr()
		if err := c.chooseModel(cmd.Context()); err != nil {
			return err
		}
		if len(args) > 0 {
			return c.say(cmd.Context(), strings.Join(args, " "))
		}
		return c.converse(cmd.Context(), os.Stdin)
	}
	return cmd
}

func (c *chat) chooseModel(ctx context.Context) error {
	if c.model != "" {
		return nil
	}
	models, err := call[gateway.Page[struct{ ID string }]](ctx, c.client, http.MethodGet, "/v1/models", nil)
	switch {
	case err != nil:
		return fmt.Errorf("no --model was given, and the models cannot be listed: %w", err)
	case len(models.Data) == 0:
		return errors.New("the gateway lists no model: name one with --model")
	}
	c.model = models.Data[0].ID
	return nil
}

// converse goes on after an error only for a person, who can see it and decide.
func (c *chat) converse(ctx context.Context, input *os.File) error {
	info, err := input.Stat()
	prompt := ""
	if err == nil && info.Mode()&os.ModeCharDevice != 0 {
		prompt = "> "
		fmt.Fprintf(c.notices, "Session %s, model %s. /compact, /new and /quit are commands.\n", oneLine(c.session), oneLine(c.model))
	}
	scanner, scanned := bufio.NewScanner(input), make(chan bool, 1)
	scanner.Buffer(nil, maxLineBytes)
	for {
		fmt.Fprint(c.notices, prompt)
		go func() { scanned <- scanner.Scan() }() // a read cannot be interrupted, but waiting for it can
		select {
		case <-ctx.Done():
			return nil
		case more := <-scanned:
			if !more {
				return scanner.Err()
			}
		}
		switch line := strings.TrimPrefix(scanner.Text(), "\uFEFF"); strings.TrimSpace(line) {
		case "":
		case "/quit", "/exit":
			return nil
		default:
			if err := c.say(ctx, line); err != nil && prompt == "" {
				return err
			} else if err != nil && ctx.Err() == nil {
				fmt.Fprintln(c.notices, "pipeline:", oneLine(err.Error()))
			}
		}
	}
}

func (c *chat) say(ctx context.Context, text string) error {
	messages := []map[string]string{{"role": "system", "content": c.system}, {"role": "user", "content": text}}
	if c.system == "" {
		messages = messages[1:]
	}
	path := "/s/" + escapeKey(c.session) + "/v1/chat/completions"
	body := map[string]any{"model": c.model, "messages": messages, "stream": !c.asJSON}
	if c.asJSON {
		completion, err := call[engine.JSON](ctx, c.client, http.MethodPost, path, body)
		if err == nil {
			_, err = fmt.Fprintln(c.out, completion)
		}
		return err
	}
	resp, err := c.send(ctx, http.MethodPost, path, body)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if degraded := resp.Header.Get("X-Context-Degraded"); degraded != "" {
		fmt.Fprintf(c.notices, "(legacy stood in: %s)\n", oneLine(degraded))
	}
	if trimmed := resp.Header.Get("X-Context-Trimmed"); trimmed != "" {
		fmt.Fprintf(c.notices, "(%s earlier messages did not fit, and have not been summarised)\n", oneLine(trimmed))
	}
	defer fmt.Fprintln(c.out)
	return c.printStream(resp.Body)
}

func (c *chat) printStream(stream io.Reader) error {
	scanner := bufio.NewScanner(stream)
	for scanner.Buffer(nil, maxLineBytes); scanner.Scan(); {
		data := strings.TrimPrefix(scanner.Text(), "data: ")
		if data == "[DONE]" {
			return nil
		}
		if failure := gjson.Get(data, "error.message"); failure.Exists() {
			return errors.New(failure.Str)
		}
		fmt.Fprint(c.out, multiLine(gjson.Get(data, "choices.0.delta.content").Str))
	}
	return cmp.Or(scanner.Err(), errors.New("the stream ended early, and the reply may not have been stored"))
}
