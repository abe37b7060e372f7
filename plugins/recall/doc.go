// Package recall is a context engine for agents, and for sessions that must still find what was
// said a thousand turns ago.
//
// Tool-heavy history is folded, with no model: the user's words stay, and the older steps become a
// record with handles, by which the engine's tools read any of them whole. Prose gets layered summaries.
// Either way, earlier passages that bear on the user's message come back word for word.
//
// The engine stores nothing. Its summaries are in the host's log, and its index is in
// memory, where any process can build it again through the transcript's cursor.
//
// # Folding
//
// When the history outgrows the working size, all but its newest steps are folded, inside a long turn
// too. That frees about a third of the room at once, and leaves the newest steps about a fifth. Folds
// follow from the messages and the working size alone, so any worker or node makes the same prompt,
// also after a restart. A folded history has:
//
//   - The user's messages in their places. A long one may be cut to its start and end, but not in the
//     current turn.
//   - Records between those: a line for each later step, a line for several older ones, and only the
//     handles of the oldest. A handle such as [m32] is the message's number in the transcript, from 1.
//     Records are framed as data, not as instructions.
//   - An index of the files that were worked on, with their latest handles, and the identifiers and
//     paths in them that the prompt otherwise lacks. The engine knows no tool by its name, and finds
//     files in the arguments.
//   - Excerpts: the paragraphs of folded results and calls that were used most, and most lately. An
//     argument whose name starts with "old" is taken for what an edit replaced, and is not quoted.
//
// recall_search covers the whole transcript and the current turn. A page of recall_read has at most a
// quarter of the working size, and ends with the call for the next. It has images too, unless a summary
// covers them.
//
// # Summaries
//
// A summary has up to six layers, and older layers span more. Recent messages follow as whole turns.
// The latest turn is always there, as an excerpt if it would take more than its share and a quarter of
// the budget. A request with tools leaves a fifth of the working size free. If a tool loop outgrows
// that, the recent messages give way, a quarter at a time.
//
// Folded history is summarised on request. Otherwise only its oldest part is, when the user's own words
// outgrow their room or a provider refuses a prompt as too long. A summary reads every message whole.
// If half of compact-timeout is not enough for that, it covers what it has read, and the next goes on
// from there. If the model fails, the built-in summariser tries, and then the engine waits a minute.
// Until a worker has assembled for a session, it goes by the model's window.
//
// # Recalled passages
//
// Passages come under their speaker and date, and stay fixed during a tool loop, until a fold or a
// summary changes what the prompt lacks. An agent can search for itself, so beside folded history they
// take at most a sixteenth of the working size. They then come only for a prompt that names a time,
// asks for an earlier answer, or has a word that only folded messages have.
//
// A message is found by its words: stemmed for English, whole and in parts for identifiers, numbers and
// ids, and by characters and their pairs for Chinese, Japanese, Korean and Thai. Its neighbours, its
// stretch of conversation, and a speaker or date that the prompt names count too, and its length counts
// against it. Long messages are found in pieces. The best match comes whole if there is room, and so
// does the reply to it. A question about an earlier answer ("what did you suggest", in English, Chinese
// or Japanese) gives most of the room to whole answers.
//
// A date may be relative: "last week", "three days ago", "on Monday", "the past two months", and the
// commonest in Chinese and Japanese. It counts from now, in UTC and with a day's allowance. If nothing
// was said then, it counts from the session's latest message.
//
// The index follows branches, resets, rewrites and forks, and a deletion drops it on every node. A turn
// that cannot wait for it tells the model how much could be searched, and logs a warning. Past about
// four million distinct words in a session, the oldest lists of ids stop being found.
package recall
