package conformance

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/engine/tokens"
	"github.com/turnpipe/turnpipe/engine/transcript"
	"github.com/turnpipe/turnpipe/internal/bus"
	"github.com/turnpipe/turnpipe/internal/test/testnats"
	"github.com/turnpipe/turnpipe/legacy"
)

func newHost(t *testing.T) *bus.Host {
	host, err := bus.NewHost(t.Context(), testnats.Connect(t), bus.HostConfig{Name: "node"})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, host.Close()) })
	return host
}

func TestACorrectEnginePassesAndIsLeftNoSessions(t *testing.T) {
	t.Parallel()
	for _, way := range []string{"direct", "bus"} {
		t.Run(way, func(t *testing.T) {
			t.Parallel()
			f := newFake()
			client := bus.Direct(f)
			if way == "bus" {
				var err error
				client, err = newHost(t).Run(t.Context(), f)
				require.NoError(t, err)
			}
			report := Run(t.Context(), client)
			assert.True(t, report.OK)
			for _, check := range report.Checks {
				assert.Equal(t, Passed, check.Status, "%+v", check)
			}
			f.sessions.Range(func(id, _ any) bool { return assert.Fail(t, "not deleted", id) })
		})
	}
}

func TestLegacyPasses(t *testing.T) {
	t.Parallel()
	report := Run(t.Context(), bus.Direct(legacy.Engine{}))
	assert.True(t, report.OK, "%+v", report)
}

func runCase(t *testing.T, name string, e engine.Engine) Check {
	cases := Cases(engine.SlotContextEngine)
	i := slices.IndexFunc(cases, func(c Case) bool { return strings.Contains(c.Rule+" "+c.Name, name) })
	require.NotEqual(t, -1, i)
	return cases[i].Run(t.Context(), bus.Direct(e))
}

func TestAnEnginesOwnSummaryAndSuccessorAreAdopted(t *testing.T) {
	t.Parallel()
	f := newFake()
	f.compacts(engine.CompactResult{OK: true, Compacted: true, Result: &engine.Compaction{Summary: "All of it.", SessionID: "next"}})
	f.shows(func(p engine.AssembleParams) []engine.Entry {
		summarised := len(p.Messages) == 1 && p.Messages[0].Summary == "All of it."
		assert.Equal(t, summarised, p.SessionID == "next")
		return p.Messages
	})
	assert.Equal(t, Passed, runCase(t, "C3", f).Status)
}

func TestBrokenEnginesAreToldWhatIsWrong(t *testing.T) {
	t.Parallel()
	byID := func(c engine.Call) string { return c.SessionID }
	own := func(text string) engine.Entry { return tokens.Entry(engine.NewMessage(engine.RoleUser, text)) }
	takes := func(members engine.JSON) func(*fake) {
		return func(f *fake) { f.info.Tools[0].Parameters = `{"type":"object",` + members + "}" }
	}
	for _, test := range []struct {
		check, want string
		spoil       func(*fake)
	}{
		{"P1", `it has no "name"`, func(f *fake) { f.info.Name = "" }},
		{"T1", `currentTurnFence is "" and must be "before-`, func(f *fake) { f.info.TranscriptSemantics.CurrentTurnFence = "" }},
		{"P2", `Add \["sessionKey"\] to acceptedHostParams`, func(f *fake) {
			f.info.AcceptedHostParams = []engine.HostParam{}
			f.ingest = func(p engine.IngestParams) error { return errorIf(p.SessionKey == "") }
		}},
		{"empty", "no entries, assemble failed: panic", func(f *fake) {
			f.shows(func(p engine.AssembleParams) []engine.Entry { return p.Messages[1:] })
		}},
		{"empty", "cannot change the session", func(f *fake) {
			f.assemble = func(ctx context.Context, p engine.AssembleParams) ([]engine.Entry, error) {
				_, err := p.Runtime.DelegateCompaction(ctx, engine.CompactParams{})
				return nil, err
			}
		}},
		{"T3", `"committed" to the second delivery`, func(f *fake) { f.commit = func(engine.CommitTurnParams) bool { return false } }},
		{"T3", `"duplicate" to the first delivery`, func(f *fake) { f.commit = func(engine.CommitTurnParams) bool { return true } }},
		{"T3", "came again 4 turns later", func(f *fake) {
			var last atomic.Value
			f.commit = func(p engine.CommitTurnParams) bool { return last.Swap(p.AdvancementKey) == p.AdvancementKey }
		}},
		{"T3", "not atomic", func(f *fake) {
			f.commit = func(p engine.CommitTurnParams) bool { return f.seen(p.AdvancementKey) && p.Admission.Position == 0 }
		}},
		{"T3", `"Question 1 .* twice after its commit`, func(f *fake) {
			f.commit = func(p engine.CommitTurnParams) bool { f.store("", p.Messages...); return f.seen(p.AdvancementKey) }
			f.shows(func(engine.AssembleParams) []engine.Entry { return f.store("") })
		}},
		{"delivered twice", "twice after every call", func(f *fake) { f.hoard(byID) }},
		{"delivered twice", "second delivery, ingest failed", func(f *fake) {
			f.ingest = func(p engine.IngestParams) error { return errorIf(f.seen(p.Message.ID)) }
		}},
		{"T5", "returned the prompt", func(f *fake) {
			f.shows(func(p engine.AssembleParams) []engine.Entry { return append(p.Messages, own(p.Prompt)) })
		}},
		{"budget", `returned \d+ tokens for a tokenBudget of 6000. An engine that owns`, func(f *fake) { f.info.OwnsCompaction = true }},
		{"budget", `and still \d+ after compact`, func(f *fake) { f.compacts(engine.CompactResult{OK: true}) }},
		{"C5", `split a tool pair at a tokenBudget of \d+: .*"call_4_1"`, func(f *fake) {
			f.shows(func(p engine.AssembleParams) []engine.Entry {
				for engine.TotalTokens(p.Messages) > p.TokenBudget {
					p.Messages = p.Messages[1:]
				}
				return p.Messages
			})
		}},
		{"C5", `"nowhere", which is not on the current branch`, func(f *fake) {
			f.compacts(engine.CompactResult{OK: true, Compacted: true, Result: &engine.Compaction{Summary: "s", FirstKeptEntryID: "nowhere"}})
		}},
		{"C3", `did nothing: with \d+ tokens .* "later"`, func(f *fake) { f.compacts(engine.CompactResult{OK: true, Reason: "later"}) }},
		{"C3", "did nothing, though it answered compacted: true", func(f *fake) {
			f.compacts(engine.CompactResult{OK: true, Compacted: true})
			f.shows(func(p engine.AssembleParams) []engine.Entry {
				return p.Messages[transcript.Recent(p.Messages, p.TokenBudget):]
			})
		}},
		{"apart", "another session", func(f *fake) { f.hoard(func(c engine.Call) string { return c.SessionKey }) }},
		{"T4", "an abandoned branch", func(f *fake) { f.hoard(byID) }},
		{"T4", "before a reset", func(f *fake) {
			f.hoard(byID)
			f.shows(func(p engine.AssembleParams) []engine.Entry {
				if len(p.Messages) == 0 {
					return f.store(p.SessionID)
				}
				return p.Messages
			})
		}},
		{"unknown", "unknown role, .* ingest failed", func(f *fake) {
			f.ingest = func(p engine.IngestParams) error { return errorIf(p.Message.Role == "annotation") }
		}},
		{"unknown", "excludeFromContext", func(f *fake) {
			f.shows(func(p engine.AssembleParams) []engine.Entry {
				for i := range p.Messages {
					p.Messages[i].Extra = ""
				}
				return p.Messages
			})
		}},
		{"M2", "assemble failed: it missed its deadline of 20s.* hold no lock", func(f *fake) {
			lock, maintain := make(chan bool, 1), f.maintain
			f.maintain = func(ctx context.Context, p engine.MaintainParams) error {
				lock <- true
				defer func() { <-lock }()
				return maintain(ctx, p)
			}
			f.shows(func(p engine.AssembleParams) []engine.Entry { lock <- true; <-lock; return p.Messages })
		}},
		{"S6", "second delivery, onSubagentEnded failed", func(f *fake) {
			f.ended = func(p engine.SubagentEndedParams) error { return errorIf(f.seen(p.ChildSessionID)) }
		}},
		{"latest", `forgets the latest turn: after turn 1 .* user message "Question 1 on`, func(f *fake) {
			f.shows(func(engine.AssembleParams) []engine.Entry { return nil })
		}},
		{"latest", `after turn 1 .* assistant message "Answer 1 on`, func(f *fake) {
			f.shows(func(p engine.AssembleParams) []engine.Entry { return p.Messages[:max(0, len(p.Messages)-1)] })
		}},
		{"latest", `after turn 1[012] `, func(f *fake) {
			f.shows(func(p engine.AssembleParams) []engine.Entry {
				for engine.TotalTokens(p.Messages) > p.TokenBudget {
					p.Messages = p.Messages[:len(p.Messages)-entriesPerTurn]
				}
				return p.Messages
			})
		}},
		{"latest", "one turn after a compaction", func(f *fake) {
			f.shows(func(p engine.AssembleParams) []engine.Entry {
				if len(p.Messages) > 0 && p.Messages[0].Role == engine.RoleCompactionSummary {
					return p.Messages[:1]
				}
				return p.Messages
			})
		}},
		{"latest", "before background maintenance has run", func(f *fake) {
			f.ingest = func(p engine.IngestParams) error { f.store("ingested", p.Message); return nil }
			var indexed []engine.Entry
			f.maintain = func(context.Context, engine.MaintainParams) error { indexed = f.store("ingested"); return nil }
			f.shows(func(engine.AssembleParams) []engine.Entry { return indexed })
		}},
		{"latest", "another engine began", func(f *fake) { f.hoard(byID) }},
		{"P1", `two tools named "find"`, func(f *fake) { f.info.Tools = append(f.info.Tools, f.info.Tools[0]) }},
		{"X1", "has no description", func(f *fake) { f.info.Tools[0].Description = " " }},
		{"X1", `requires "b", which is not among`, takes(`"required":["b"],"properties":{"a":{}}`)},
		{"X1", `array "b" has no "items"`, takes(`"properties":{"a":{"type":"object","properties":{"b":{"type":["array","null"]}}}}`)},
		{"X1", "anyOf at the top", takes(`"anyOf":[]`)},
		{"X1", "not an object", takes(`"properties":[]`)},
		{"tools answer", `find, called with {"words":"parcel"}, answered with no content`, func(f *fake) { f.answers(engine.CallToolResult{}, nil) }},
		{"tools answer", `"thinking"`, func(f *fake) {
			f.answers(engine.CallToolResult{Content: []engine.Block{{Type: engine.BlockThinking}}}, nil)
		}},
		{"tools answer", `no tool answers .* "no"`, func(f *fake) {
			f.info.Tools[0].Parameters = ""
			f.answers(engine.CallToolResult{}, errorIf(true))
		}},
		{"comes again", "failed on its second delivery", func(f *fake) {
			f.callTool = func(p engine.CallToolParams) (engine.CallToolResult, error) {
				return engine.TextResult("Done."), errorIf(f.seen(p.ToolCallID))
			}
		}},
		{"comes again", "acts twice: .* 4 times, and 2 after", func(f *fake) {
			f.callTool = func(p engine.CallToolParams) (engine.CallToolResult, error) {
				f.store(p.SessionID, own(string(p.Arguments)))
				return engine.TextResult("Noted."), nil
			}
			f.shows(func(p engine.AssembleParams) []engine.Entry { return append(f.store(p.SessionID), p.Messages...) })
		}},
		{"bad arguments", `"skip":-1.*gave no answer: callTool failed: panic`, func(f *fake) {
			f.callTool = func(p engine.CallToolParams) (engine.CallToolResult, error) {
				skip, _ := strconv.Atoi(string(p.Arguments.Get("skip")))
				return find(p, p.Messages[skip:])
			}
		}},
		{"their session", "another session", func(f *fake) { f.findsAmong(func(c engine.Call) string { return c.SessionKey }) }},
		{"their session", `{"words":"[A-Z2-7]{26}"}, shows text from another session`, func(f *fake) {
			f.ingest = func(p engine.IngestParams) error { f.store(p.Message.ID, p.Message); return nil }
			f.callTool = func(p engine.CallToolParams) (engine.CallToolResult, error) {
				handle, _ := p.Arguments.Get("words").Text()
				return find(p, f.store(handle))
			}
		}},
		{"their session", "before a reset", func(f *fake) { f.findsAmong(byID) }},
		{"X5", `with 4 entries .* does not show the newest of them, "Receipt of order`, func(f *fake) {
			f.shows(func(p engine.AssembleParams) []engine.Entry {
				return p.Messages[:len(p.Messages)-p.OpenTurnMessageCount]
			})
		}},
		{"X5", "split a tool pair", func(f *fake) {
			f.shows(func(p engine.AssembleParams) []engine.Entry { return p.Messages[max(0, len(p.Messages)-13):] })
		}},
		{"X5", "over budget", func(f *fake) { f.info.OwnsCompaction = true }},
		{"X5", "twice in one result", func(f *fake) {
			f.shows(func(p engine.AssembleParams) []engine.Entry {
				return append(p.Messages, p.Messages[len(p.Messages)-p.OpenTurnMessageCount:]...)
			})
		}},
		{"X5", "a turn that failed", func(f *fake) {
			var longest []engine.Entry
			f.shows(func(p engine.AssembleParams) []engine.Entry {
				if len(p.Messages) > len(longest) {
					longest = p.Messages
				}
				return longest
			})
		}},
	} {
		t.Run(test.check, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := newFake()
				test.spoil(f)
				check := runCase(t, test.check, f)
				assert.Equal(t, Failed, check.Status)
				assert.Regexp(t, test.want, check.Detail)
			})
		})
	}
}

func errorIf(wrong bool) error {
	if wrong {
		return errors.New("no")
	}
	return nil
}

func TestAnEngineWithoutCommitTurnFails(t *testing.T) {
	t.Parallel()
	f := newFake()
	f.info.Tools = nil
	bare := struct{ engine.Engine }{f}
	assert.Contains(t, runCase(t, "T1", bare).Detail, "it has no commitTurn")
	assert.Equal(t, Skipped, runCase(t, "T3", bare).Status)
}

func TestAToolThatOnlyTakesItsOwnHandlesIsCheckedByItsExamples(t *testing.T) {
	t.Parallel()
	for examples, want := range map[engine.JSON]string{`[]`: Skipped, `["h1"]`: Passed} {
		f := newFake()
		f.info.Tools[0].Parameters = `{"type":"object","required":["handle"],"properties":{"handle":{"examples":` + examples + `}}}`
		f.callTool = func(p engine.CallToolParams) (engine.CallToolResult, error) {
			return engine.TextResult("The first entry."), errorIf(p.Arguments.Get("handle") != `"h1"`)
		}
		assert.Equal(t, want, runCase(t, "tools answer", f).Status)
	}
}

func TestAnEngineThatHangsCannotHoldTheRunUp(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		f := newFake()
		f.assemble = func(ctx context.Context, _ engine.AssembleParams) ([]engine.Entry, error) {
			<-ctx.Done()
			return nil, ctx.Err()
		}
		report := Run(t.Context(), bus.Direct(f))
		assert.False(t, report.OK)
		assert.Equal(t, "not checked: the checks took more than 3m0s in all", report.Checks[len(report.Checks)-1].Detail)
	})
}

// hits is a memory plugin that always finds that many.
type hits int

func (hits) Info() engine.Info { return engine.Info{ID: "hits", Name: "Hits"} }

func (n hits) Search(context.Context, engine.MemoryQuery) (engine.MemoryResult, error) {
	return engine.MemoryResult{Hits: make([]engine.MemoryHit, n)}, nil
}

func TestAMemoryPluginIsSearched(t *testing.T) {
	t.Parallel()
	for n, want := range map[hits]string{2: "", 3: "search returned 3 hits for a limit of 2. Return only the best"} {
		client, err := newHost(t).RunMemory(t.Context(), n)
		require.NoError(t, err)
		report := Run(t.Context(), client)
		assert.Equal(t, want == "", report.OK)
		assert.Equal(t, want, report.Checks[1].Detail)
	}
}
