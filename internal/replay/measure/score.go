package measure

import (
	"encoding/json"
	"fmt"
)

// Score is the measure of some steps. Those of several sessions can be added up.
type Score struct {
	// Steps counts all, and Refused those that had no prompt. Asides counts the other calls to a model.
	Steps   int `json:"steps"`
	Refused int `json:"refused"`
	Asides  int `json:"summaryCalls"`
	// Tokens adds up the steps' prompts.
	Tokens int `json:"promptTokens"`
	// Cost is a share of the price of sending everything.
	Cost Share `json:"cost"`
	// Names and Lines are shares of the steps that used any which had appeared before.
	Names Share `json:"names"`
	Lines Share `json:"lines"`
	// UserMessages adds up each step's share of them, over the steps that had any.
	UserMessages Share `json:"userMessages"`
}

// Add adds another score to s.
func (s *Score) Add(other Score) {
	s.Steps += other.Steps
	s.Refused += other.Refused
	s.Asides += other.Asides
	s.Tokens += other.Tokens
	s.Cost.Add(other.Cost)
	s.Names.Add(other.Names)
	s.Lines.Add(other.Lines)
	s.UserMessages.Add(other.UserMessages)
}

// Share is a part of a whole. It has no value while the whole is 0.
type Share struct{ Part, Whole float64 }

// Add adds to both the part and the whole.
func (s *Share) Add(other Share) {
	s.Part += other.Part
	s.Whole += other.Whole
}

// String gives a percentage, or a dash.
func (s Share) String() string {
	if s.Whole == 0 {
		return "-"
	}
	return fmt.Sprintf("%.1f%%", 100*s.Part/s.Whole)
}

// MarshalJSON gives the share, which may be null, with what it is made of.
func (s Share) MarshalJSON() ([]byte, error) {
	var share *float64
	if s.Whole > 0 {
		share = new(s.Part / s.Whole)
	}
	return json.Marshal(map[string]any{"share": share, "part": s.Part, "whole": s.Whole})
}
