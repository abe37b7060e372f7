package enginebus_test

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/enginebus"
	"github.com/turnpipe/turnpipe/internal/bus"
	"github.com/turnpipe/turnpipe/internal/bus/protocol"
)

// envelopes has the types that only the bus knows, by their names in the schema.
var envelopes = map[string]any{
	"heartbeat": protocol.Heartbeat{}, "welcome": protocol.Welcome{}, "call": protocol.Call{}, "contextHead": protocol.ContextHead{},
	"answer": protocol.Answer{}, "error": protocol.WireError{}, "contextRequest": protocol.ContextRequest{},
	"contextResponse": protocol.ContextPage{}, "run": protocol.Run{}, "assembleResult": protocol.Assembled{},
}

// schema is the published one, except that it refuses members that it does not list.
type schema struct {
	t    *testing.T
	defs map[string]*jsonschema.Schema
	// root takes a message as {"<its definition>": message}.
	root *jsonschema.Resolved
	// checked holds the definitions that traffic has been checked against.
	checked map[string]bool
}

func loadSchema(t *testing.T) schema {
	text, err := os.ReadFile("../docs/schemas/protocol-v1.json")
	require.NoError(t, err)
	var root jsonschema.Schema
	require.NoError(t, json.Unmarshal(text, &root))
	root.Properties = map[string]*jsonschema.Schema{}
	for name, def := range root.Defs {
		tighten(def)
		root.Properties[name] = &jsonschema.Schema{Ref: "#/$defs/" + name}
	}
	tighten(&root)
	resolved, err := root.Resolve(nil)
	require.NoError(t, err)
	return schema{t, root.Defs, resolved, map[string]bool{}}
}

func tighten(s *jsonschema.Schema) {
	if s == nil {
		return
	}
	if s.Properties != nil && s.AdditionalProperties == nil {
		s.AdditionalProperties = &jsonschema.Schema{Not: &jsonschema.Schema{}}
	}
	tighten(s.Items)
	for _, property := range s.Properties {
		tighten(property)
	}
}

func (s schema) validate(def, text string) error {
	var value any
	require.NoError(s.t, json.Unmarshal([]byte(text), &value), def)
	return s.root.Validate(map[string]any{def: value})
}

func (s schema) check(def, text string) {
	s.checked[def] = true
	if err := s.validate(def, text); err != nil {
		s.t.Errorf("%s %.500s: %v", def, text, err)
	}
}

func (s schema) checkAnswer(text string, defs ...string) {
	s.check("answer", text)
	if failure := gjson.Get(text, "error"); failure.Exists() {
		s.check("error", failure.Raw)
		return
	}
	for _, def := range defs {
		s.check(def, gjson.Get(text, "result").Raw)
	}
}

// checkTraffic finds each message's definition as the document says: by its subject,
// or by the request that it answers.
func (s schema) checkTraffic(traffic []*nats.Msg) {
	methodAt, expectedAt := map[string]string{}, map[string][]string{}
	for _, msg := range traffic {
		text, dot := string(msg.Data), strings.LastIndexByte(msg.Subject, '.')
		method, op := methodAt[msg.Subject[:dot]], msg.Subject[dot+1:]
		switch {
		case strings.HasPrefix(msg.Subject, "pipeline.worker.") && op[0] != '@':
			s.check("heartbeat", text)
			expectedAt[msg.Reply] = []string{"welcome"}
		case strings.HasPrefix(msg.Subject, "pipeline.call."):
			s.check("call", text)
			method = gjson.Get(text, "method").Str
			methodAt[gjson.Get(text, "host").Str] = method
			if params := gjson.Get(text, "params"); params.Exists() {
				s.check(method+"Params", params.Raw)
			}
		case method != "" && op == "result":
			s.checkAnswer(text, method+"Result")
		case method != "":
			s.check(op+"Request", text)
			if expectedAt[msg.Reply] = []string{op + "Response"}; op == "params" {
				expectedAt[msg.Reply] = append(expectedAt[msg.Reply], method+"Params")
			}
		case expectedAt[msg.Subject] != nil:
			s.checkAnswer(text, expectedAt[msg.Subject]...)
		}
	}
}

// samples has a value for each type that cannot hold just anything.
var samples = []any{
	engine.AuthorityPreassembly, engine.ProjectThreadBootstrap, engine.TargetBudget, engine.Duplicate, engine.Fork,
	engine.EndSwept, engine.Background, engine.OperationAgentRun, engine.CanCompact, engine.ParamPrompt, engine.JSON(`{"type":"object"}`),
	engine.Text("x"),
	engine.Message{
		Role: engine.RoleAssistant, Name: "x", ToolCallID: "x", ToolName: "x", IsError: true, Summary: "x", Timestamp: 1,
		Content: []engine.Block{engine.Text("x"), {Type: engine.BlockToolCall, ID: "x", Name: "x", Arguments: "{}"}},
	},
}

// full returns a T with every field set, so that none is left off the wire.
func full[T any]() (value T) {
	fill(reflect.ValueOf(&value).Elem())
	return value
}

func fill(v reflect.Value) reflect.Value {
	if i := slices.IndexFunc(samples, func(sample any) bool { return reflect.TypeOf(sample) == v.Type() }); i >= 0 {
		v.Set(reflect.ValueOf(samples[i]))
		return v
	}
	one := func(t reflect.Type) reflect.Value { return fill(reflect.New(t).Elem()) }
	switch v.Kind() {
	case reflect.Struct:
		for _, field := range v.Fields() {
			fill(field)
		}
	case reflect.Pointer:
		v.Set(one(v.Type().Elem()).Addr())
	case reflect.Slice:
		v.Set(reflect.Append(v, one(v.Type().Elem())))
	case reflect.Map:
		v.Set(reflect.MakeMap(v.Type()))
		v.SetMapIndex(one(v.Type().Key()), one(v.Type().Elem()))
	case reflect.String:
		v.SetString("x")
	case reflect.Bool:
		v.SetBool(true)
	case reflect.Interface: // a call's runtime, which is not sent
	default:
		v.Set(reflect.ValueOf(1).Convert(v.Type()))
	}
	return v
}

// without returns full parameters but for the host fields that their method lacks.
func without[P any](fields string) P {
	params := full[P]()
	for field := range strings.FieldsSeq(fields) {
		reflect.ValueOf(&params).Elem().FieldByName(field).SetZero()
	}
	return params
}

const allButTheKey = "SessionTarget RuntimeSettings RuntimeContext AbortSignal"

// exchanges has full parameters and a full result for each method.
var exchanges = map[protocol.Method]struct{ params, result any }{
	protocol.Bootstrap:             {without[engine.BootstrapParams]("AbortSignal"), full[engine.BootstrapResult]()},
	protocol.Ingest:                {without[engine.IngestParams](allButTheKey), full[engine.IngestResult]()},
	protocol.IngestBatch:           {without[engine.IngestBatchParams](allButTheKey), full[engine.IngestBatchResult]()},
	protocol.Assemble:              {without[engine.AssembleParams]("SessionTarget AbortSignal"), full[engine.AssembleResult]()},
	protocol.Compact:               {full[engine.CompactParams](), full[engine.CompactResult]()},
	protocol.CommitTurn:            {without[engine.CommitTurnParams]("AbortSignal"), full[engine.CommitTurnResult]()},
	protocol.AfterTurn:             {without[engine.AfterTurnParams]("AbortSignal"), full[engine.AfterTurnResult]()},
	protocol.Maintain:              {full[engine.MaintainParams](), full[engine.MaintainResult]()},
	protocol.PrepareSubagentSpawn:  {without[engine.SubagentSpawnParams](allButTheKey), full[engine.SubagentPreparation]()},
	protocol.RollbackSubagentSpawn: {without[engine.SubagentRollbackParams](allButTheKey), nil},
	protocol.OnSubagentEnded:       {without[engine.SubagentEndedParams](allButTheKey), nil},
	protocol.OnSessionDeleted:      {without[engine.SessionDeletedParams](allButTheKey + " SessionKey"), nil},
	protocol.CallTool:              {without[engine.CallToolParams]("AbortSignal"), full[engine.CallToolResult]()},
	protocol.Search:                {full[engine.MemoryQuery](), full[engine.MemoryResult]()},
}

// fullEngine gives full results, and makes every runtime request when it maintains.
func fullEngine(ctx context.Context, params any) (any, error) {
	switch p := params.(type) {
	case engine.AssembleParams:
		result := full[engine.AssembleResult]()
		result.Messages = append(result.Messages, p.Messages[1:]...)
		return result, nil
	case engine.MaintainParams:
		_, read := p.Runtime.ReadTranscript(ctx, full[engine.ReadRequest]())
		_, rewrite := p.Runtime.RewriteTranscriptEntries(ctx, full[engine.RewriteRequest]())
		_, compact := p.Runtime.DelegateCompaction(ctx, full[engine.CompactParams]())
		_, complete := p.Runtime.Complete(ctx, full[engine.CompleteRequest]())
		_, search := p.Runtime.SearchMemory(ctx, full[engine.MemoryQuery]())
		_, later := p.Runtime.(engine.Deferrer).Later(ctx)
		_, claim := p.Runtime.(engine.Claimer).ClaimTurn(ctx, full[engine.ClaimRequest]())
		return full[engine.MaintainResult](), errors.Join(read, rewrite, compact, complete, search, later, claim)
	}
	for _, e := range exchanges {
		if reflect.TypeOf(e.params) == reflect.TypeOf(params) {
			return e.result, nil
		}
	}
	return nil, errors.ErrUnsupported
}

func (scripted) ClaimTurn(context.Context, engine.ClaimRequest) (engine.CommitTurnResult, error) {
	return full[engine.CommitTurnResult](), nil
}

func (s scripted) Later(context.Context) (engine.Runtime, error) { return s, nil }

func fullRuntime(ctx context.Context, request any) (any, error) {
	switch request.(type) {
	case engine.ReadRequest:
		return full[engine.Page](), nil
	case engine.RewriteRequest:
		return full[engine.MaintainResult](), nil
	case engine.CompleteRequest:
		return full[engine.Completion](), nil
	}
	return fullEngine(ctx, request)
}

// fullTraffic returns all that the bus carries while every method and request is used.
func fullTraffic(r *rig) (traffic []*nats.Msg) {
	tap := make(chan *nats.Msg, 16<<10)
	_, err := r.conn.ChanSubscribe(">", tap)
	require.NoError(r.t, errors.Join(err, r.conn.Flush()))
	worker := r.serve(declared{fullEngine, full[engine.Info]()})
	r.spawn(enginebus.Config{}, func(ctx context.Context, cfg enginebus.Config) error {
		return enginebus.ServeMemory(ctx, as("memory", fullEngine), cfg)
	})
	call := func(method protocol.Method, params any, runtime scripted) error {
		c := r.client("x", 1)
		if !c.Has(method) {
			c = r.client("memory", 1)
		}
		req := bus.Request{Method: method, SessionID: "x", Params: params, Runtime: runtime}
		if method == protocol.Assemble || method == protocol.AfterTurn || method == protocol.CallTool {
			req.Context = &bus.Context{ID: string(method), Entries: append(history(3), full[engine.Entry]()), Fresh: 1}
		}
		return c.Call(r.ctx, req, &struct{}{})
	}
	for method := range protocol.Methods {
		require.NoError(r.t, call(method, exchanges[method].params, fullRuntime), method)
	}
	tooLargeToInline := engine.CompactParams{CustomInstructions: strings.Repeat("x", 300<<10)}
	require.NoError(r.t, call(protocol.Compact, tooLargeToInline, fullRuntime))
	failing := func(context.Context, any) (any, error) { return nil, engine.ErrModelFailed }
	require.ErrorIs(r.t, call(protocol.Maintain, engine.MaintainParams{}, failing), engine.ErrModelFailed)
	worker.interrupt()
	require.NoError(r.t, errors.Join(worker.wait(), r.conn.Flush()))

	for range len(tap) {
		traffic = append(traffic, <-tap)
	}
	return traffic
}

func TestRealTrafficMatchesTheSchema(t *testing.T) {
	r, s := newRig(t), loadSchema(t)
	s.checkTraffic(fullTraffic(r))
	for def := range s.defs {
		for _, suffix := range []string{"heartbeat", "welcome", "error", "Params", "Result", "Request", "Response"} {
			assert.False(t, strings.HasSuffix(def, suffix) && !s.checked[def], "the traffic had no %s", def)
		}
	}
	assert.Error(t, s.validate("compactResult", `{"ok":true,"compacted":true,"result":{"unlisted":1}}`))
	assert.Error(t, s.validate("onSessionDeletedResult", `{"unlisted":1}`))
}

// Traffic cannot be made to set an envelope's every field, so those are compared by name.
func TestTheSchemaHasEveryFieldOfTheEnvelopes(t *testing.T) {
	t.Parallel()
	s := loadSchema(t)
	for def, envelope := range envelopes {
		var names []string
		for _, field := range reflect.VisibleFields(reflect.TypeOf(envelope)) {
			if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); !field.Anonymous && name != "-" {
				names = append(names, name)
			}
		}
		assert.ElementsMatch(t, names, slices.Collect(maps.Keys(s.defs[def].Properties)), def)
	}
}

// A block of JSON in the document names its definition after the language.
func TestTheDocumentsExamplesMatchTheSchema(t *testing.T) {
	t.Parallel()
	s := loadSchema(t)
	document, err := os.ReadFile("../docs/reference/protocol.md")
	require.NoError(t, err)
	for _, block := range strings.Split(string(document), "```json ")[1:] {
		block, _, _ = strings.Cut(block, "```")
		def, text, _ := strings.Cut(block, "\n")
		if strings.HasSuffix(def, "Result") {
			s.checkAnswer(text, def)
		} else {
			s.check(def, text)
		}
	}
	assert.NotEmpty(t, s.checked)
}
