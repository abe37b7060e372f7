openapi: 3.1.0
info:
  title: Turnpipe
  version: "1"
  summary: A gateway between agents and their models, which records every prompt.
  description: |
    The gateway's routes, with their requests and replies. `reference/http-api.md` is the overview.

    - Later releases may add members, routes and event types, so ignore those that you do not know.
    - Under `text/event-stream` a schema describes the data of each event, and under a JSON lines type each line.
    - The inspector's page and its files, at `/` and under `/inspector/`, are no part of the API.
servers:
  - url: http://127.0.0.1:8787
security: [{token: []}, {}]
tags:
  - {name: chat, description: "OpenAI's API, with or without a session."}
  - {name: inference, description: "A provider's other inference routes, which pass through. Nothing is stored."}
  - {name: sessions, description: Reading and changing sessions.}
  - {name: history, description: A session's log and its past prompts.}
  - {name: hosts, description: For programs that call the model themselves.}
  - {name: subagents, description: Child sessions.}
  - {name: plugins, description: Context engines and memory plugins.}
  - {name: operations, description: "Health, metrics, checks and backups."}

paths:
  /v1/chat/completions:
    parameters:
      - $ref: "#/components/parameters/Tenant"
      - {name: X-Session-Key, in: header, schema: {$ref: "#/components/schemas/Key"}}
      - {name: X-OpenClaw-Session-Key, in: header, description: The same as X-Session-Key., schema: {$ref: "#/components/schemas/Key"}}
      - $ref: "#/components/parameters/IdempotencyKey"
      - $ref: "#/components/parameters/History"
      - $ref: "#/components/parameters/Heartbeat"
    post:
      operationId: chat
      tags: [chat]
      summary: Chat, in the session that a header names
      description: >-
        With no session key, the request goes to its model's backend and nothing is stored. The `user` field never names a session, and
        two different keys in one request are refused. A first request that fails at the model leaves an empty session. Tool results that
        arrive after their turn was accepted as abandoned start a new turn.
      requestBody: {$ref: "#/components/requestBodies/Chat"}
      responses:
        "200": {$ref: "#/components/responses/Chat"}
        default: {$ref: "#/components/responses/Error"}
  /s/{key}/v1/chat/completions:
    parameters:
      - $ref: "#/components/parameters/Key"
      - $ref: "#/components/parameters/Tenant"
      - $ref: "#/components/parameters/IdempotencyKey"
      - $ref: "#/components/parameters/History"
      - $ref: "#/components/parameters/Heartbeat"
    post:
      operationId: chatInSession
      tags: [chat]
      summary: Chat, in the session that the base URL names
      requestBody: {$ref: "#/components/requestBodies/Chat"}
      responses:
        "200": {$ref: "#/components/responses/Chat"}
        default: {$ref: "#/components/responses/Error"}
  /auto/v1/chat/completions:
    parameters:
      - $ref: "#/components/parameters/Tenant"
      - {name: X-Session-Key, in: header, schema: {$ref: "#/components/schemas/Key"}}
      - $ref: "#/components/parameters/IdempotencyKey"
      - $ref: "#/components/parameters/History"
      - $ref: "#/components/parameters/Heartbeat"
    post:
      operationId: chatAuto
      tags: [chat]
      summary: Chat, in the session that the gateway finds
      description: The session is found by its key, else by the client's own ids, else by the history, which is taken to be whole.
      requestBody: {$ref: "#/components/requestBodies/Chat"}
      responses:
        "200": {$ref: "#/components/responses/Chat"}
        default: {$ref: "#/components/responses/Error"}
  /v1/messages: {$ref: "#/components/pathItems/Messages"}
  /v1/responses: {$ref: "#/components/pathItems/Responses"}
  /v1/messages/count_tokens: {$ref: "#/components/pathItems/Inference"}
  /s/{key}/v1/messages: {$ref: "#/components/pathItems/MessagesInSession"}
  /s/{key}/v1/responses: {$ref: "#/components/pathItems/ResponsesInSession"}
  /s/{key}/v1/messages/count_tokens: {$ref: "#/components/pathItems/InferenceInSession"}
  /auto/v1/messages: {$ref: "#/components/pathItems/Messages"}
  /auto/v1/responses: {$ref: "#/components/pathItems/Responses"}
  /auto/v1/messages/count_tokens: {$ref: "#/components/pathItems/Inference"}
  /v1/models:
    get:
      operationId: listModels
      tags: [chat]
      summary: List the models
      description: >-
        It has the models that the config file lists by name. It adds those that the upstream, the default backend and the backends of
        patterns report, if a request for them would be routed there. A named backend that does not answer within five seconds is left
        out.
      responses:
        "200": {$ref: "#/components/responses/Models"}
        default: {$ref: "#/components/responses/Error"}
  /s/{key}/v1/models:
    parameters: [{$ref: "#/components/parameters/Key"}]
    get:
      operationId: listModelsInSession
      tags: [chat]
      summary: List the models, for a client whose base URL names a session
      responses:
        "200": {$ref: "#/components/responses/Models"}
        default: {$ref: "#/components/responses/Error"}
  /auto/v1/models:
    get:
      operationId: listModelsAuto
      tags: [chat]
      summary: List the models, for a client whose session the gateway finds
      responses:
        "200": {$ref: "#/components/responses/Models"}
        default: {$ref: "#/components/responses/Error"}
  /v1/models/{id}:
    parameters: [{$ref: "#/components/parameters/ModelID"}]
    get:
      operationId: getModel
      tags: [chat]
      summary: Describe a model
      description: >-
        It gives what the backend says of the model, under the client's name for it. If the backend lacks this route, or the name is not
        safe in a path, the answer comes from the list of models.
      responses:
        "200": {$ref: "#/components/responses/Model"}
        default: {$ref: "#/components/responses/Error"}
  /s/{key}/v1/models/{id}:
    parameters: [{$ref: "#/components/parameters/Key"}, {$ref: "#/components/parameters/ModelID"}]
    get:
      operationId: getModelInSession
      tags: [chat]
      summary: Describe a model, for a client whose base URL names a session
      responses:
        "200": {$ref: "#/components/responses/Model"}
        default: {$ref: "#/components/responses/Error"}
  /auto/v1/models/{id}:
    parameters: [{$ref: "#/components/parameters/ModelID"}]
    get:
      operationId: getModelAuto
      tags: [chat]
      summary: Describe a model, for a client whose session the gateway finds
      responses:
        "200": {$ref: "#/components/responses/Model"}
        default: {$ref: "#/components/responses/Error"}

  /v1/embeddings: {$ref: "#/components/pathItems/Inference"}
  /v1/completions: {$ref: "#/components/pathItems/Inference"}
  /v1/moderations: {$ref: "#/components/pathItems/Inference"}
  /v1/images/generations: {$ref: "#/components/pathItems/Inference"}
  /v1/images/edits: {$ref: "#/components/pathItems/Inference"}
  /v1/images/variations: {$ref: "#/components/pathItems/Inference"}
  /v1/audio/speech: {$ref: "#/components/pathItems/Inference"}
  /v1/audio/transcriptions: {$ref: "#/components/pathItems/Inference"}
  /v1/audio/translations: {$ref: "#/components/pathItems/Inference"}
  /v1/responses/compact: {$ref: "#/components/pathItems/Inference"}
  /v1/responses/input_tokens: {$ref: "#/components/pathItems/Inference"}
  /v1/rerank: {$ref: "#/components/pathItems/Inference"}
  /v1/score: {$ref: "#/components/pathItems/Inference"}
  /v1/fim/completions: {$ref: "#/components/pathItems/Inference"}
  /v1/ocr: {$ref: "#/components/pathItems/Inference"}
  /v1/classifications: {$ref: "#/components/pathItems/Inference"}
  /v1/chat/classifications: {$ref: "#/components/pathItems/Inference"}
  /v1/chat/moderations: {$ref: "#/components/pathItems/Inference"}

  /s/{key}/v1/embeddings: {$ref: "#/components/pathItems/InferenceInSession"}
  /s/{key}/v1/completions: {$ref: "#/components/pathItems/InferenceInSession"}
  /s/{key}/v1/moderations: {$ref: "#/components/pathItems/InferenceInSession"}
  /s/{key}/v1/images/generations: {$ref: "#/components/pathItems/InferenceInSession"}
  /s/{key}/v1/images/edits: {$ref: "#/components/pathItems/InferenceInSession"}
  /s/{key}/v1/images/variations: {$ref: "#/components/pathItems/InferenceInSession"}
  /s/{key}/v1/audio/speech: {$ref: "#/components/pathItems/InferenceInSession"}
  /s/{key}/v1/audio/transcriptions: {$ref: "#/components/pathItems/InferenceInSession"}
  /s/{key}/v1/audio/translations: {$ref: "#/components/pathItems/InferenceInSession"}
  /s/{key}/v1/responses/compact: {$ref: "#/components/pathItems/InferenceInSession"}
  /s/{key}/v1/responses/input_tokens: {$ref: "#/components/pathItems/InferenceInSession"}
  /s/{key}/v1/rerank: {$ref: "#/components/pathItems/InferenceInSession"}
  /s/{key}/v1/score: {$ref: "#/components/pathItems/InferenceInSession"}
  /s/{key}/v1/fim/completions: {$ref: "#/components/pathItems/InferenceInSession"}
  /s/{key}/v1/ocr: {$ref: "#/components/pathItems/InferenceInSession"}
  /s/{key}/v1/classifications: {$ref: "#/components/pathItems/InferenceInSession"}
  /s/{key}/v1/chat/classifications: {$ref: "#/components/pathItems/InferenceInSession"}
  /s/{key}/v1/chat/moderations: {$ref: "#/components/pathItems/InferenceInSession"}

  /auto/v1/embeddings: {$ref: "#/components/pathItems/Inference"}
  /auto/v1/completions: {$ref: "#/components/pathItems/Inference"}
  /auto/v1/moderations: {$ref: "#/components/pathItems/Inference"}
  /auto/v1/images/generations: {$ref: "#/components/pathItems/Inference"}
  /auto/v1/images/edits: {$ref: "#/components/pathItems/Inference"}
  /auto/v1/images/variations: {$ref: "#/components/pathItems/Inference"}
  /auto/v1/audio/speech: {$ref: "#/components/pathItems/Inference"}
  /auto/v1/audio/transcriptions: {$ref: "#/components/pathItems/Inference"}
  /auto/v1/audio/translations: {$ref: "#/components/pathItems/Inference"}
  /auto/v1/responses/compact: {$ref: "#/components/pathItems/Inference"}
  /auto/v1/responses/input_tokens: {$ref: "#/components/pathItems/Inference"}
  /auto/v1/rerank: {$ref: "#/components/pathItems/Inference"}
  /auto/v1/score: {$ref: "#/components/pathItems/Inference"}
  /auto/v1/fim/completions: {$ref: "#/components/pathItems/Inference"}
  /auto/v1/ocr: {$ref: "#/components/pathItems/Inference"}
  /auto/v1/classifications: {$ref: "#/components/pathItems/Inference"}
  /auto/v1/chat/classifications: {$ref: "#/components/pathItems/Inference"}
  /auto/v1/chat/moderations: {$ref: "#/components/pathItems/Inference"}

  /api/v1/sessions:
    parameters: [{$ref: "#/components/parameters/Tenant"}]
    get:
      operationId: listSessions
      tags: [sessions]
      summary: List the tenant's sessions
      parameters: [{$ref: "#/components/parameters/Cursor"}, {$ref: "#/components/parameters/Limit"}]
      responses:
        "200":
          description: A page of sessions, without their `context`.
          content:
            application/json:
              schema:
                type: object
                required: [data, next]
                properties:
                  data: {type: array, items: {$ref: "#/components/schemas/Session"}}
                  next: {$ref: "#/components/schemas/Next"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/sessions/{key}:
    parameters: [{$ref: "#/components/parameters/Key"}, {$ref: "#/components/parameters/Tenant"}]
    get:
      operationId: getSession
      tags: [sessions]
      summary: Describe a session
      responses:
        "200": {$ref: "#/components/responses/Session"}
        default: {$ref: "#/components/responses/Error"}
    delete:
      operationId: deleteSession
      tags: [sessions]
      summary: Delete a session and its log
      description: >-
        Only hashes of its keys stay, so that a late retry gets 410 and revives nothing.
      responses:
        "200":
          description: It is deleted.
          content:
            application/json:
              schema: {type: object, required: [key, deleted], properties: {key: {type: string}, deleted: {const: true}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/sessions/{key}/messages:
    parameters: [{$ref: "#/components/parameters/Key"}, {$ref: "#/components/parameters/Tenant"}]
    get:
      operationId: listMessages
      tags: [sessions]
      summary: List the current branch, with compacted entries and without an open turn
      description: A cursor on a branch that the session has left gets 409 `cursor_stale`.
      parameters:
        - $ref: "#/components/parameters/Cursor"
        - $ref: "#/components/parameters/Limit"
        - $ref: "#/components/parameters/Format"
      responses:
        "200":
          description: A page of entries, or of chat messages with `format=openai`.
          content:
            application/json:
              schema:
                type: object
                required: [data, next]
                properties:
                  data: {type: array, items: {anyOf: [{$ref: "#/components/schemas/Entry"}, {$ref: "#/components/schemas/ChatMessage"}]}}
                  next: {$ref: "#/components/schemas/Next"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/sessions/{key}/search:
    parameters: [{$ref: "#/components/parameters/Key"}, {$ref: "#/components/parameters/Tenant"}]
    get:
      operationId: searchSession
      tags: [sessions]
      summary: Find the entries of the current branch that match best
      parameters:
        - {name: q, in: query, required: true, schema: {type: string, minLength: 1}}
        - {name: limit, in: query, schema: {type: integer, minimum: 1, default: 10}}
      responses:
        "200":
          description: The matches, best first, in one page.
          content:
            application/json:
              schema:
                type: object
                required: [data, next]
                properties:
                  data: {type: array, items: {$ref: "#/components/schemas/Match"}}
                  next: {$ref: "#/components/schemas/Next"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/sessions/{key}/pins/{id}:
    parameters:
      - $ref: "#/components/parameters/Key"
      - $ref: "#/components/parameters/Tenant"
      - {name: id, in: path, required: true, description: An entry's id., schema: {type: string}}
    put:
      operationId: pinEntry
      tags: [sessions]
      summary: Keep an entry through compactions
      responses:
        "200": {$ref: "#/components/responses/Pin"}
        default: {$ref: "#/components/responses/Error"}
    delete:
      operationId: unpinEntry
      tags: [sessions]
      summary: Unpin an entry
      responses:
        "200": {$ref: "#/components/responses/Pin"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/sessions/{key}/engine:
    parameters: [{$ref: "#/components/parameters/Key"}, {$ref: "#/components/parameters/Tenant"}]
    put:
      operationId: chooseSessionEngine
      tags: [sessions]
      summary: Give the session its own engine, in place of the slot's
      description: It creates a session that does not exist. A turn that is under way ends on the engine that it began on.
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: object, required: [id], properties: {id: {type: string}}}
      responses:
        "200": {$ref: "#/components/responses/Session"}
        default: {$ref: "#/components/responses/Error"}
    delete:
      operationId: resetSessionEngine
      tags: [sessions]
      summary: Go back to the slot's engine
      responses:
        "200": {$ref: "#/components/responses/Session"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/sessions/{key}/reset:
    parameters: [{$ref: "#/components/parameters/Key"}, {$ref: "#/components/parameters/Tenant"}]
    post:
      operationId: resetSession
      tags: [sessions]
      summary: Start the conversation again from nothing
      responses:
        "200": {$ref: "#/components/responses/Session"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/sessions/{key}/compact:
    parameters: [{$ref: "#/components/parameters/Key"}, {$ref: "#/components/parameters/Tenant"}]
    post:
      operationId: compactSession
      tags: [sessions]
      summary: Summarise the older messages, or record a summary that the host wrote
      description: >-
        On `legacy`, turns go on meanwhile. The summary covers a fixed range, and is dropped if the session has left that range. With
        `background`, the session's events give the outcome. If the gateway dies first, the lease is released as `expired`, and the
        compaction is not started again. A `written` summary changes nothing if the summary in force covers as much.
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                focus: {type: string, description: What the summary should keep.}
                customInstructions: {type: string, description: Another name for `focus`.}
                model: {type: string}
                tokenBudget: {type: integer, minimum: 1}
                background: {type: boolean, description: "Answer 202, and compact afterwards."}
                written:
                  description: The host's own summary. The other members then have no effect.
                  $ref: "#/components/schemas/Compaction"
      responses:
        "200":
          description: The outcome.
          headers:
            X-Context-Engine: {$ref: "#/components/headers/Engine"}
            X-Context-Degraded: {$ref: "#/components/headers/Degraded"}
          content:
            application/json:
              schema:
                type: object
                required: [ok, compacted]
                properties:
                  ok: {type: boolean, description: False if compaction was tried and failed.}
                  compacted: {type: boolean}
                  reason: {type: string}
                  result: {$ref: "#/components/schemas/Compaction"}
        "202":
          description: It is queued. The session lists the lease until it is done.
          headers:
            X-Context-Engine: {$ref: "#/components/headers/Engine"}
            X-Context-Degraded: {$ref: "#/components/headers/Degraded"}
          content:
            application/json:
              schema: {type: object, required: [status, lease], properties: {status: {const: accepted}, lease: {type: string}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/sessions/{key}/uncompact:
    parameters: [{$ref: "#/components/parameters/Key"}, {$ref: "#/components/parameters/Tenant"}]
    post:
      operationId: uncompactSession
      tags: [sessions]
      summary: Take the latest summary out of force
      description: A session without one gets 409.
      responses:
        "200": {$ref: "#/components/responses/Session"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/sessions/{key}/fork:
    parameters: [{$ref: "#/components/parameters/Key"}, {$ref: "#/components/parameters/Tenant"}]
    post:
      operationId: forkSession
      tags: [sessions]
      summary: Start a new session from a point in this one's past
      description: >-
        It gets its own copy of the transcript and summary as they were right after that event, and the session's own engine of that time.
        An open turn is left out.
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                at: {type: string, description: "The id of an event, a prompt or an entry. The default is now."}
                sessionKey: {type: string, description: The new session's key. The default is `fork-` and a new id.}
      responses:
        "200": {$ref: "#/components/responses/Session", description: The new session.}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/sessions/{key}/export:
    parameters: [{$ref: "#/components/parameters/Key"}, {$ref: "#/components/parameters/Tenant"}]
    get:
      operationId: exportSession
      tags: [sessions]
      summary: Export the whole log, or the transcript
      parameters:
        - {name: format, in: query, schema: {type: string, enum: [turnpipe, openclaw, openai], default: turnpipe}}
      responses:
        "200":
          description: An array for `openai`, and lines otherwise. A failure midway breaks the connection.
          content:
            application/jsonl:
              schema: {type: object}
            application/json:
              schema: {type: array, items: {$ref: "#/components/schemas/ChatMessage"}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/sessions/{key}/import:
    parameters: [{$ref: "#/components/parameters/Key"}, {$ref: "#/components/parameters/Tenant"}]
    post:
      operationId: importSession
      tags: [sessions]
      summary: Import an export or a transcript
      parameters:
        - {name: conversation, in: query, description: "Picks one of several, by its id or its number from 1.", schema: {type: string}}
      requestBody:
        description: The file. Its format and its compression are detected.
        required: true
        content: {application/octet-stream: {}}
      responses:
        "200":
          description: What was new, and what the session had already.
          content:
            application/json:
              schema:
                type: object
                required: [format, added, present, warnings]
                properties:
                  format: {type: string, enum: [turnpipe, openclaw, openclaw-linear, openclaw-html, openclaw-trajectory, claude-code, codex, openai, anthropic]}
                  added: {$ref: "#/components/schemas/Tally"}
                  present: {$ref: "#/components/schemas/Tally"}
                  warnings: {type: array, items: {type: string}}
        default: {$ref: "#/components/responses/Error"}

  /api/v1/events:
    parameters: [{$ref: "#/components/parameters/Tenant"}]
    get:
      operationId: watchEvents
      tags: [history]
      summary: Follow the events of all of the tenant's sessions, from now on
      responses:
        "200":
          description: Events, each with its `session`. The stream cannot be resumed.
          content:
            text/event-stream:
              schema: {$ref: "#/components/schemas/EventOrError"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/sessions/{key}/events:
    parameters: [{$ref: "#/components/parameters/Key"}, {$ref: "#/components/parameters/Tenant"}]
    get:
      operationId: listEvents
      tags: [history]
      summary: List or follow a session's log
      description: >-
        A gateway keeps at most 256 event streams open. A damaged session's events can be listed up to the damage.
      parameters:
        - $ref: "#/components/parameters/Cursor"
        - $ref: "#/components/parameters/Limit"
        - {name: follow, in: query, description: "Stream the events and then new ones, as `Accept: text/event-stream` does too.", schema: {type: boolean}}
        - {name: Last-Event-ID, in: header, description: Resumes a stream. It comes before `cursor`., schema: {type: string}}
      responses:
        "200":
          description: Whole frames, so a page may pass its limit. In a stream, the last event of each frame has an `id` line.
          content:
            application/json:
              schema:
                type: object
                required: [data, next]
                properties:
                  data: {type: array, items: {$ref: "#/components/schemas/Event"}}
                  next: {$ref: "#/components/schemas/Next"}
            text/event-stream:
              schema: {$ref: "#/components/schemas/EventOrError"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/sessions/{key}/timeline:
    parameters: [{$ref: "#/components/parameters/Key"}, {$ref: "#/components/parameters/Tenant"}]
    get:
      operationId: listTimeline
      tags: [history]
      summary: List the events without their bulk
      description: >-
        Literals and bookkeeping are left out. In `entries`, `asked` and `said` are the first words of the question and the reply.
      parameters: [{$ref: "#/components/parameters/Cursor"}, {$ref: "#/components/parameters/Limit"}]
      responses:
        "200":
          description: A page of events, in which `entries` stands for the messages.
          content:
            application/json:
              schema:
                type: object
                required: [data, next, frame]
                properties:
                  data: {type: array, items: {$ref: "#/components/schemas/Event"}}
                  next: {$ref: "#/components/schemas/Next"}
                  frame: {type: integer, description: "The cursor to go on from, here or in a stream of events."}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/sessions/{key}/prompts:
    parameters: [{$ref: "#/components/parameters/Key"}, {$ref: "#/components/parameters/Tenant"}]
    get:
      operationId: listPrompts
      tags: [history]
      summary: List the model calls
      parameters:
        - {$ref: "#/components/parameters/Cursor"}
        - {$ref: "#/components/parameters/Limit"}
        - {name: id, in: query, description: "Lists only this call, or with `latest` that of the latest turn.", schema: {type: string}}
      responses:
        "200":
          description: A page of calls.
          content:
            application/json:
              schema:
                type: object
                required: [data, next]
                properties:
                  data: {type: array, items: {$ref: "#/components/schemas/Prompt"}}
                  next: {$ref: "#/components/schemas/Next"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/sessions/{key}/prompts/{id}:
    parameters:
      - $ref: "#/components/parameters/Key"
      - $ref: "#/components/parameters/Tenant"
      - $ref: "#/components/parameters/PromptID"
    get:
      operationId: getPrompt
      tags: [history]
      summary: Rebuild a model call's request body
      parameters: [{$ref: "#/components/parameters/Format"}]
      responses:
        "200":
          description: The body byte for byte, in its backend's format. With `format=openai`, all that the model saw as a chat request.
          content:
            application/json:
              schema: {type: object}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/sessions/{key}/prompts/{id}/sources:
    parameters:
      - $ref: "#/components/parameters/Key"
      - $ref: "#/components/parameters/Tenant"
      - $ref: "#/components/parameters/PromptID"
    get:
      operationId: getPromptSources
      tags: [history]
      summary: Say whether a prompt had a text, and why it has or lacks each message
      description: In place of a prompt's id, this takes a turn's id or number, `latest`, or `start` for what a fork began with.
      parameters:
        - {name: messages, in: query, description: Gives each element of `sent` its `message`., schema: {type: boolean}}
        - {name: find, in: query, description: "Text to look for, in any case and with any white space, of at most 64 KiB.", schema: {type: string}}
      responses:
        "200":
          description: The account.
          content:
            application/json:
              schema:
                type: object
                required: [basis, sent, omitted, covers, seen, found, places, matches, matched]
                properties:
                  basis: {type: string, enum: [prompt, host, context]}
                  prompt: {type: string}
                  call: {type: integer}
                  turn: {type: integer}
                  failure: {type: string, description: The model's error for this prompt.}
                  truncated: {type: boolean, description: The server seems to have read only a part.}
                  addition: {type: string, description: "With `messages`, the engine's text for a host's system prompt."}
                  verdict: {type: string, description: The answer in a sentence.}
                  seen: {type: boolean}
                  found: {type: integer, description: How many parts of the prompt have the text.}
                  places:
                    type: array
                    maxItems: 50
                    items:
                      type: object
                      properties:
                        part: {type: string, enum: [system, tools, message]}
                        index: {type: integer}
                        role: {type: string}
                        preview: {type: string}
                  left:
                    type: object
                    description: The call at which the text left the prompt.
                    properties:
                      lastSeen: {$ref: "#/components/schemas/Moment"}
                      at: {$ref: "#/components/schemas/Moment"}
                      fate: {type: string}
                      why: {type: string}
                      summary: {type: string}
                  sent: {type: array, description: One for each message after the system prompt., items: {$ref: "#/components/schemas/Stretch"}}
                  omitted: {type: array, items: {$ref: "#/components/schemas/Stretch"}}
                  summary: {type: string, description: The id of the summary that was in force.}
                  covers: {type: object, description: "How many entries each summary stood for, by its id.", additionalProperties: {type: integer}}
                  matches: {type: array, maxItems: 50, description: The first of the `matched` entries that had the text by then., items: {$ref: "#/components/schemas/Stretch"}}
                  matched: {type: integer}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/sessions/{key}/what-if:
    parameters: [{$ref: "#/components/parameters/Key"}, {$ref: "#/components/parameters/Tenant"}]
    post:
      operationId: whatIf
      tags: [history]
      summary: Rerun the session through another engine or size, and change nothing
      description: >-
        An engine that cannot take calls gets 409 `engine_unavailable`.
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                engine: {type: string, description: The default is the session's last.}
                contextWindow: {type: integer, minimum: 256}
                compactThreshold: {type: integer, minimum: 256}
                step: {type: string, description: "A turn's number, TURN.STEP or a recorded prompt's id. It adds `body` and `sources`."}
                find: {type: string, description: Text to look for in that step's prompt.}
      responses:
        "200":
          description: Both runs.
          content:
            application/json:
              schema:
                type: object
                required: [engine, totals, steps]
                properties:
                  engine: {type: string}
                  totals: {type: object, additionalProperties: true, description: As `pipeline replay --json` gives them.}
                  steps: {type: array, items: {type: object, additionalProperties: true}}
                  error: {type: string, description: Why the rerun stopped early.}
                  body: {type: string, description: The rerun's request for that step.}
                  sources: {type: object, additionalProperties: true, description: As for a recorded prompt.}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/sessions/{key}/entries:
    parameters: [{$ref: "#/components/parameters/Key"}, {$ref: "#/components/parameters/Tenant"}]
    get:
      operationId: listEntries
      tags: [history]
      summary: List the entries that lead up to one, on any branch
      parameters:
        - {name: last, in: query, required: true, description: An entry's id. A summary's gives the summary alone., schema: {type: string}}
        - {name: count, in: query, description: Keeps only the last few., schema: {type: integer, minimum: 1}}
        - $ref: "#/components/parameters/Cursor"
        - $ref: "#/components/parameters/Limit"
      responses:
        "200":
          description: A page of entries, each with its `position`.
          content:
            application/json:
              schema:
                type: object
                required: [data, next]
                properties:
                  data: {type: array, items: {$ref: "#/components/schemas/Entry"}}
                  next: {$ref: "#/components/schemas/Next"}
        default: {$ref: "#/components/responses/Error"}
    post:
      operationId: mirrorEntries
      tags: [hosts]
      summary: Copy a host's transcript under the host's own ids
      description: >-
        An entry whose id the session has is skipped. A parent or a leaf that it lacks gets 409 `unknown_entry`. Nothing is added then. A
        request is one write, and creates the session if necessary. The engine gets a `commitTurn` for each stretch that begins with a
        user's message, and then `afterTurn` and `maintain` once. The answer does not wait for those, but the next `assemble` does.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              properties:
                entries:
                  type: array
                  items:
                    type: object
                    required: [id, message]
                    properties:
                      id: {type: string, minLength: 1, maxLength: 128}
                      parentId: {type: string, description: "The entry before it. The empty id is the start, so it makes a reset."}
                      message: {$ref: "#/components/schemas/EitherMessage"}
                leafId: {type: string, description: "Where the transcript ends now, for a branch or a reset that nothing follows yet."}
      responses:
        "200":
          description: How many entries were new.
          content:
            application/json:
              schema: {type: object, required: [added], properties: {added: {type: integer}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/sessions/{key}/assemble:
    parameters: [{$ref: "#/components/parameters/Key"}, {$ref: "#/components/parameters/Tenant"}]
    post:
      operationId: assemble
      tags: [hosts]
      summary: Get the history to send to the model
      parameters: [{$ref: "#/components/parameters/Format"}]
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                prompt: {type: string, description: The text of the turn that is about to run.}
                tokenBudget: {type: integer, minimum: 1, description: For the history alone. The default is the model's.}
                model: {type: string}
                availableTools: {type: array, items: {type: string}}
      responses:
        "200":
          description: The history.
          headers:
            X-Context-Engine: {$ref: "#/components/headers/Engine"}
            X-Context-Degraded: {$ref: "#/components/headers/Degraded"}
          content:
            application/json:
              schema:
                type: object
                required: [messages, estimatedTokens, trimmed]
                properties:
                  messages: {type: array, items: {$ref: "#/components/schemas/EitherMessage"}}
                  estimatedTokens: {type: integer}
                  trimmed: {type: integer, description: "How many messages did not fit. Above 0, call `compact`."}
                  systemPromptAddition: {type: string}
                  promptAuthority: {type: string, enum: [assembled, preassembly_may_overflow]}
                  contextProjection: {$ref: "#/components/schemas/Projection"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/sessions/{key}/tools:
    parameters: [{$ref: "#/components/parameters/Key"}, {$ref: "#/components/parameters/Tenant"}]
    get:
      operationId: listTools
      tags: [hosts]
      summary: List the tools of the session's engine
      description: >-
        The session need not exist yet. The list is empty under `engine-tools: never`.
      responses:
        "200":
          description: The tools to offer the model.
          headers:
            X-Context-Engine: {$ref: "#/components/headers/Engine"}
            X-Context-Degraded: {$ref: "#/components/headers/Degraded"}
          content:
            application/json:
              schema:
                type: object
                required: [data]
                properties:
                  data:
                    type: array
                    items:
                      type: object
                      required: [name]
                      properties:
                        name: {type: string}
                        description: {type: string}
                        parameters: {type: object, description: The JSON Schema of its arguments.}
        default: {$ref: "#/components/responses/Error"}
    post:
      operationId: callTool
      tags: [hosts]
      summary: Call one of the engine's tools
      description: >-
        A name that the engine lacks gets 404. While `legacy` stands in for the engine, the result is an error for the model. The call
        changes no transcript, and does not see the host's current turn.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [name]
              properties:
                name: {type: string}
                arguments: {type: object}
                toolCallId: {type: string}
                tokenBudget: {type: integer, minimum: 1, description: The size wanted for the result.}
      responses:
        "200":
          description: The result for the model, also of a tool that has failed.
          headers:
            X-Context-Engine: {$ref: "#/components/headers/Engine"}
            X-Context-Degraded: {$ref: "#/components/headers/Degraded"}
          content:
            application/json:
              schema:
                type: object
                required: [content]
                properties:
                  content: {type: array, items: {$ref: "#/components/schemas/Block"}}
                  isError: {type: boolean}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/sessions/{key}/turns:
    parameters: [{$ref: "#/components/parameters/Key"}, {$ref: "#/components/parameters/Tenant"}]
    post:
      operationId: commitTurn
      tags: [hosts]
      summary: Store a finished turn, once
      description: >-
        Other messages under a key that was used get 409. Once the session is deleted, any use of the key gets 410. Messages may be in
        either shape, with an optional `name` and a `timestamp` in milliseconds. System messages are skipped.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [advancementKey, messages]
              properties:
                advancementKey: {$ref: "#/components/schemas/Key"}
                messages: {type: array, minItems: 1, items: {$ref: "#/components/schemas/EitherMessage"}}
                isHeartbeat: {type: boolean}
      responses:
        "200":
          description: The turn is durable.
          content:
            application/json:
              schema: {type: object, required: [status], properties: {status: {type: string, enum: [committed, duplicate]}}}
        default: {$ref: "#/components/responses/Error"}

  /api/v1/sessions/{key}/subagents:
    parameters: [{$ref: "#/components/parameters/Key"}, {$ref: "#/components/parameters/Tenant"}]
    get:
      operationId: listSubagents
      tags: [subagents]
      summary: List a session's children, ended ones included
      parameters: [{$ref: "#/components/parameters/Cursor"}, {$ref: "#/components/parameters/Limit"}]
      responses:
        "200":
          description: A page of children.
          content:
            application/json:
              schema:
                type: object
                required: [data, next]
                properties:
                  data: {type: array, items: {$ref: "#/components/schemas/Subagent"}}
                  next: {$ref: "#/components/schemas/Next"}
        default: {$ref: "#/components/responses/Error"}
    post:
      operationId: prepareSubagent
      tags: [subagents]
      summary: Prepare a child
      description: >-
        A child is a session of its own, which its parent tracks. A `fork` begins with the parent's transcript at this moment, without the
        open turn. It shares those entries, and gets its own copy when the parent is deleted. A session has at most 256 children that have
        not ended, nested at most 16 deep.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [childSessionKey]
              properties:
                childSessionKey: {$ref: "#/components/schemas/Key"}
                contextMode: {type: string, enum: [isolated, fork], default: isolated}
                ttlMs: {type: integer, format: int64, minimum: 0, maximum: 31622400000, description: 0 is no limit.}
                lightContext: {type: boolean}
                start: {type: boolean, description: Start it at once.}
      responses:
        "200": {$ref: "#/components/responses/Subagent"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/sessions/{key}/subagents/{id}/start:
    parameters:
      - $ref: "#/components/parameters/Key"
      - $ref: "#/components/parameters/Tenant"
      - $ref: "#/components/parameters/SubagentID"
    post:
      operationId: startSubagent
      tags: [subagents]
      summary: Create a prepared child's session
      description: If its key has been taken meanwhile, the answer is 409 and the child is rolled back.
      responses:
        "200": {$ref: "#/components/responses/Subagent"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/sessions/{key}/subagents/{id}/rollback:
    parameters:
      - $ref: "#/components/parameters/Key"
      - $ref: "#/components/parameters/Tenant"
      - $ref: "#/components/parameters/SubagentID"
    post:
      operationId: rollBackSubagent
      tags: [subagents]
      summary: Undo a preparation
      description: >-
        A child that is not started within an hour is rolled back by the gateway.
      responses:
        "200": {$ref: "#/components/responses/Subagent"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/sessions/{key}/subagents/{id}/end:
    parameters:
      - $ref: "#/components/parameters/Key"
      - $ref: "#/components/parameters/Tenant"
      - $ref: "#/components/parameters/SubagentID"
    post:
      operationId: endSubagent
      tags: [subagents]
      summary: End a child, whose session stays
      description: >-
        A child also ends as `swept` at its time to live, as `deleted` when its session is deleted, and as `released` when its parent is.
      requestBody:
        content:
          application/json:
            schema: {type: object, properties: {reason: {type: string, enum: [completed, released], default: completed}}}
      responses:
        "200": {$ref: "#/components/responses/Subagent"}
        default: {$ref: "#/components/responses/Error"}

  /api/v1/engines:
    get:
      operationId: listEngines
      tags: [plugins]
      summary: List the context engines
      description: States are for the caller's tenant. Only an admin gets `quarantine`, `quarantinedElsewhere`, `quarantinedForOthers` and `note`.
      responses:
        "200": {$ref: "#/components/responses/Plugins"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/engines/{id}/release:
    parameters: [{$ref: "#/components/parameters/PluginID"}, {$ref: "#/components/parameters/Tenant"}]
    post:
      operationId: releaseEngine
      tags: [plugins]
      security: [{token: [admin]}, {}]
      summary: End an engine's quarantines, on every gateway
      description: In a named tenant, it ends only those that hold for that one.
      responses:
        "200": {$ref: "#/components/responses/Plugin"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/engines/{id}/check:
    parameters: [{$ref: "#/components/parameters/PluginID"}]
    post:
      operationId: checkEngine
      tags: [plugins]
      security: [{token: [admin]}, {}]
      summary: Run the conformance checks, for up to about three minutes
      description: >-
        At most 8 run at once.
      responses:
        "200":
          description: The report, whether or not the engine passed.
          content:
            application/json:
              schema:
                type: object
                required: [engine, ok, checks]
                properties:
                  engine: {type: string}
                  ok: {type: boolean}
                  checks:
                    type: array
                    items:
                      type: object
                      required: [rule, name, status]
                      properties:
                        rule: {type: string, description: The id of the contract's rule.}
                        name: {type: string}
                        status: {type: string, enum: [passed, failed, skipped]}
                        detail: {type: string}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/slots:
    get:
      operationId: getSlots
      tags: [plugins]
      security: [{token: [admin]}, {}]
      summary: Show which plugin fills each slot
      responses:
        "200": {$ref: "#/components/responses/Slots"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/slots/{slot}:
    parameters: [{name: slot, in: path, required: true, schema: {$ref: "#/components/schemas/Slot"}}]
    put:
      operationId: selectPlugin
      tags: [plugins]
      security: [{token: [admin]}, {}]
      summary: Fill a slot
      description: The empty id is the slot's default.
      requestBody: {$ref: "#/components/requestBodies/PluginID"}
      responses:
        "200": {$ref: "#/components/responses/Slots"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/plugins:
    get:
      operationId: listPlugins
      tags: [plugins]
      security: [{token: [admin]}, {}]
      summary: List the engines and the memory plugins
      responses:
        "200": {$ref: "#/components/responses/Plugins"}
        default: {$ref: "#/components/responses/Error"}
    post:
      operationId: installPlugin
      tags: [plugins]
      security: [{token: [admin]}, {}]
      summary: Give a plugin credentials of its own
      description: Installing again replaces the password. On an external NATS the answer is 409, and lists the subjects that a user needs.
      requestBody: {$ref: "#/components/requestBodies/PluginID"}
      responses:
        "200":
          description: The credentials, which are shown only here.
          content:
            application/json:
              schema:
                type: object
                required: [id, password, busUrl]
                properties:
                  id: {type: string}
                  password: {type: string}
                  busUrl: {type: string, description: "The value of `PIPELINE_BUS_URL`, with the password in it."}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/plugins/{id}:
    parameters: [{$ref: "#/components/parameters/PluginID"}]
    delete:
      operationId: uninstallPlugin
      tags: [plugins]
      security: [{token: [admin]}, {}]
      summary: Empty a plugin's slot, wait for its leases, and take its credentials
      responses:
        "200": {$ref: "#/components/responses/Plugin"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/plugins/{id}/enable:
    parameters: [{$ref: "#/components/parameters/PluginID"}]
    post:
      operationId: enablePlugin
      tags: [plugins]
      security: [{token: [admin]}, {}]
      summary: Let a plugin serve again
      responses:
        "200": {$ref: "#/components/responses/Plugin"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/plugins/{id}/disable:
    parameters: [{$ref: "#/components/parameters/PluginID"}]
    post:
      operationId: disablePlugin
      tags: [plugins]
      security: [{token: [admin]}, {}]
      summary: Stop calling a plugin, which keeps its slot
      responses:
        "200": {$ref: "#/components/responses/Plugin"}
        default: {$ref: "#/components/responses/Error"}

  /healthz:
    get:
      operationId: health
      tags: [operations]
      security: []
      summary: Say that the process runs
      responses:
        "200":
          description: It runs.
          content:
            application/json:
              schema: {type: object, required: [status], properties: {status: {const: ok}}}
        default: {$ref: "#/components/responses/Error"}
  /readyz:
    get:
      operationId: ready
      tags: [operations]
      security: []
      summary: Say whether the gateway can serve
      responses:
        "200":
          description: This gateway has no finding that is marked `unready`.
          content:
            application/json:
              schema: {type: object, required: [status], properties: {status: {const: ready}}}
        default: {$ref: "#/components/responses/Error", description: "503 `not_ready`, with the reason."}
  /metrics:
    get:
      operationId: metrics
      tags: [operations]
      security: [{token: [admin]}, {}]
      summary: Get the metrics
      responses:
        "200":
          description: Prometheus's text format.
          content: {text/plain: {}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/admin/runs/{id}:
    parameters:
      - {name: id, in: path, required: true, description: "Random, since it stands for a token.", schema: {type: string, minLength: 26, maxLength: 128}}
    put:
      operationId: holdRun
      tags: [operations]
      security: [{token: [admin]}, {}]
      summary: Open a run, for as long as this request lasts
      description: >-
        This is how `pipeline run` gets its base URLs, `/run/{id}/{provider}/auto`, with or without `/v1` after them. They need no
        token, and answer only this machine. Calls to a model are served as under `/auto/v1`, and the provider gets any other route
        as it came.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [providers]
              properties:
                providers:
                  description: Where the command would have sent its requests, by the names in the base URLs. Each gets the client's own credentials.
                  type: object
                  additionalProperties:
                    type: object
                    properties:
                      url: {type: string, description: "Without it, each request names its base URL in `X-Run-Provider`."}
                      accountUrl: {type: string, description: "Replaces `url` for a request with the header `ChatGPT-Account-Id`."}
                settings:
                  description: By the names of the flags of `serve`. Those about models apply to this run, and any other must be as the gateway has it.
                  type: object
                  additionalProperties: {type: string}
                gatewayModels: {type: boolean, description: "The gateway's own backends answer, in place of the providers."}
                model: {type: string, description: "The model of the upstream or the gateway that answers, whichever a request names."}
      responses:
        "200":
          description: One event, and then only comments.
          content:
            text/event-stream:
              schema:
                type: object
                required: [temporary]
                properties:
                  temporary: {type: boolean, description: The gateway stops after its last run.}
        default: {$ref: "#/components/responses/Error"}
    delete:
      operationId: closeRun
      tags: [operations]
      security: [{token: [admin]}, {}]
      summary: Close a run
      responses:
        "200":
          description: The run is closed.
          content:
            application/json:
              schema:
                type: object
                required: [calls, stopping]
                properties:
                  calls: {type: integer, description: Its requests for a model.}
                  stopping: {type: boolean, description: It was the last run of a temporary gateway.}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/admin/status:
    get:
      operationId: getStatus
      tags: [operations]
      security: [{token: [admin]}, {}]
      summary: Show the quorum, the gateways, the streams and the findings
      responses:
        "200":
          description: The deployment, as this gateway sees it.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Status", required: [ok, findings]}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/admin/doctor:
    get:
      operationId: doctor
      tags: [operations]
      security: [{token: [admin]}, {}]
      summary: Say what is wrong, and what to do
      responses:
        "200":
          description: The status, and the findings.
          content:
            application/json:
              schema:
                type: object
                required: [ok, findings, status]
                properties:
                  ok: {type: boolean}
                  findings: {$ref: "#/components/schemas/Findings"}
                  omitted: {type: integer}
                  status: {$ref: "#/components/schemas/Status"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/admin/backup:
    get:
      operationId: backup
      tags: [operations]
      security: [{token: [admin]}, {}]
      summary: Save every tenant's sessions, and the plugins and slots
      responses:
        "200":
          description: The file. If it fails midway, it has no `T` item, and the cause is in the trailer `Pipeline-Error`.
          content: {application/octet-stream: {}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/admin/restore:
    post:
      operationId: restore
      tags: [operations]
      security: [{token: [admin]}, {}]
      summary: Load a backup into a deployment that has no sessions
      description: A bad file gets 400 `bad_backup`, and a deployment that cannot take it 409.
      requestBody:
        required: true
        content: {application/octet-stream: {}}
      responses:
        "200": {$ref: "#/components/responses/Job", description: "Progress, and then `Restored` or an error."}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/admin/verify:
    post:
      operationId: verify
      tags: [operations]
      security: [{token: [admin]}, {}]
      summary: Check this node's files, the whole log and this gateway's projections
      parameters:
        - {name: acceptGaps, in: query, description: "Note the present gaps, so that only later ones are reported.", schema: {type: boolean}}
      responses:
        "200": {$ref: "#/components/responses/Job", description: "Progress, and then `Verified` or an error."}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/admin/rebuild:
    post:
      operationId: rebuild
      tags: [operations]
      security: [{token: [admin]}, {}]
      summary: Make this gateway's projections again
      responses:
        "200": {$ref: "#/components/responses/Job", description: "Progress, and then `Rebuilt` or an error."}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/shadow:
    get:
      operationId: showOwnShadow
      tags: [operations]
      summary: Compare the shadow engine with the serving one, on the tenant's sessions
      parameters: [{name: key, in: query, description: Picks one session., schema: {type: string}}]
      responses:
        "200": {description: The comparison., content: {application/json: {schema: {$ref: "#/components/schemas/ShadowReport"}}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/admin/shadow:
    get:
      operationId: showAllShadow
      tags: [operations]
      security: [{token: [admin]}, {}]
      summary: Compare the shadow engine with the serving one, on every tenant's sessions
      responses:
        "200": {description: The comparison., content: {application/json: {schema: {$ref: "#/components/schemas/ShadowReport"}}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/usage:
    get:
      operationId: showOwnUsage
      tags: [operations]
      summary: Show the tenant's calls and tokens, by model
      parameters: [{$ref: "#/components/parameters/Since"}, {$ref: "#/components/parameters/Until"}]
      responses:
        "200": {description: The usage., content: {application/json: {schema: {$ref: "#/components/schemas/UsageReport"}}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/admin/usage:
    get:
      operationId: showAllUsage
      tags: [operations]
      security: [{token: [admin]}, {}]
      summary: Show every tenant's calls and tokens, by model
      parameters: [{$ref: "#/components/parameters/Since"}, {$ref: "#/components/parameters/Until"}]
      responses:
        "200": {description: The usage., content: {application/json: {schema: {$ref: "#/components/schemas/UsageReport"}}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/admin/tenants:
    parameters: [{$ref: "#/components/parameters/Tenant"}]
    get:
      operationId: listTenants
      tags: [operations]
      security: [{token: [admin]}, {}]
      summary: List the tenants that have a session or a token
      responses:
        "200":
          description: All of them, in one page, by name.
          content:
            application/json:
              schema:
                type: object
                required: [data, next]
                properties:
                  next: {$ref: "#/components/schemas/Next"}
                  data:
                    type: array
                    items:
                      type: object
                      required: [name, sessions]
                      properties:
                        name: {type: string, description: Empty for the default tenant.}
                        current: {type: boolean, description: The request acts in this one.}
                        sessions: {type: integer}
                        activeAt: {$ref: "#/components/schemas/Time"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/admin/nodes:
    get:
      operationId: listNodes
      tags: [operations]
      security: [{token: [admin]}, {}]
      summary: List a cluster's nodes and their copies, or elsewhere the gateways
      responses:
        "200": {description: The nodes., content: {application/json: {schema: {$ref: "#/components/schemas/Nodes"}}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/admin/nodes/{name}/remove:
    parameters: [{name: name, in: path, required: true, schema: {type: string}}]
    post:
      operationId: removeNode
      tags: [operations]
      security: [{token: [admin]}, {}]
      summary: Take a node out of an embedded cluster for good
      description: It can be repeated. An unknown name gets 404, and a removal that is not safe, or outside an embedded cluster, 409.
      parameters:
        - {name: acceptLoss, in: query, description: "Remove a lost node even if the latest turns may be on lost nodes only.", schema: {type: boolean}}
      responses:
        "200": {$ref: "#/components/responses/Job", description: "Progress, and then `Nodes` or an error."}
        default: {$ref: "#/components/responses/Error"}

components:
  securitySchemes:
    token:
      type: http
      scheme: bearer
      description: A gateway that has tokens needs one, with the `admin` scope where an operation says so. One without admits only the user who runs it, as an admin.

  pathItems:
    Messages:
      parameters:
        - {name: X-Session-Key, in: header, schema: {$ref: "#/components/schemas/Key"}}
        - $ref: "#/components/parameters/Tenant"
        - $ref: "#/components/parameters/IdempotencyKey"
        - $ref: "#/components/parameters/History"
        - $ref: "#/components/parameters/Heartbeat"
      post:
        tags: [chat]
        summary: Chat in Anthropic's Messages API
        requestBody: {$ref: "#/components/requestBodies/Messages"}
        responses:
          "200": {$ref: "#/components/responses/Reply"}
          default: {$ref: "#/components/responses/MessagesError"}
    MessagesInSession:
      parameters:
        - $ref: "#/components/parameters/Key"
        - $ref: "#/components/parameters/Tenant"
        - $ref: "#/components/parameters/IdempotencyKey"
        - $ref: "#/components/parameters/History"
        - $ref: "#/components/parameters/Heartbeat"
      post:
        tags: [chat]
        summary: Chat in Anthropic's Messages API
        requestBody: {$ref: "#/components/requestBodies/Messages"}
        responses:
          "200": {$ref: "#/components/responses/Reply"}
          default: {$ref: "#/components/responses/MessagesError"}
    Responses:
      parameters:
        - {name: X-Session-Key, in: header, schema: {$ref: "#/components/schemas/Key"}}
        - $ref: "#/components/parameters/Tenant"
        - $ref: "#/components/parameters/IdempotencyKey"
        - $ref: "#/components/parameters/History"
        - $ref: "#/components/parameters/Heartbeat"
      post:
        tags: [chat]
        summary: Chat in OpenAI's Responses API
        requestBody: {$ref: "#/components/requestBodies/Responses"}
        responses:
          "200": {$ref: "#/components/responses/Reply"}
          default: {$ref: "#/components/responses/Error"}
    ResponsesInSession:
      parameters:
        - $ref: "#/components/parameters/Key"
        - $ref: "#/components/parameters/Tenant"
        - $ref: "#/components/parameters/IdempotencyKey"
        - $ref: "#/components/parameters/History"
        - $ref: "#/components/parameters/Heartbeat"
      post:
        tags: [chat]
        summary: Chat in OpenAI's Responses API
        requestBody: {$ref: "#/components/requestBodies/Responses"}
        responses:
          "200": {$ref: "#/components/responses/Reply"}
          default: {$ref: "#/components/responses/Error"}
    Inference:
      post:
        tags: [inference]
        summary: Pass a request to the same route of its model's backend
        description: >-
          The body is JSON or a multipart form, of up to `max-request-bytes`, and only its `model` is changed. A request without one is
          routed as an unlisted model. The reply is relayed as it arrives, at any size. A model on an `anthropic` or `command` backend, or
          the offline model, gets 422 `unsupported_backend`, except for `messages/count_tokens`. As in chat, a request can refer to a file
          in the provider's account if the client knows its id. Routes that are not listed here, such as `files`, `batches`, `fine_tuning`,
          `vector_stores` and `organization`, get 404 and never reach the provider. `DELETE models/{id}` and listing stored chat completions
          get 405.
        requestBody: {$ref: "#/components/requestBodies/Inference"}
        responses:
          "200": {$ref: "#/components/responses/Inference"}
          default: {$ref: "#/components/responses/Error"}
    InferenceInSession:
      parameters: [{$ref: "#/components/parameters/Key"}]
      post:
        tags: [inference]
        summary: Pass a request to the same route of its model's backend, and leave the session alone
        requestBody: {$ref: "#/components/requestBodies/Inference"}
        responses:
          "200": {$ref: "#/components/responses/Inference"}
          default: {$ref: "#/components/responses/Error"}

  parameters:
    Key: {name: key, in: path, required: true, description: "The session's key, percent-encoded.", schema: {$ref: "#/components/schemas/Key"}}
    ModelID: {name: id, in: path, required: true, description: "A model's name. Its slashes may be percent-encoded or not.", schema: {type: string}}
    PromptID: {name: id, in: path, required: true, description: A model call's id., schema: {type: string}}
    SubagentID: {name: id, in: path, required: true, description: The child's session id., schema: {type: string}}
    PluginID: {name: id, in: path, required: true, schema: {type: string}}
    Since: {name: since, in: query, description: "The first day to count, in UTC.", schema: {type: string, format: date}}
    Until: {name: until, in: query, description: The last day to count., schema: {type: string, format: date}}
    Cursor: {name: cursor, in: query, description: The `next` of the page before., schema: {type: string}}
    Limit: {name: limit, in: query, description: "More than 5,000 counts as 5,000. A page also ends at about 4 MiB.", schema: {type: integer, minimum: 1, default: 500}}
    Format: {name: format, in: query, description: Gives OpenAI's chat shape., schema: {type: string, enum: [openai]}}
    Tenant: {name: X-Tenant, in: header, description: The tenant to act in. Only an admin may name another than its token's., schema: {type: string, maxLength: 128}}
    IdempotencyKey: {name: Idempotency-Key, in: header, description: A retry with the same key gets the stored reply. The key of a turn's first request also names the turn's commit., schema: {$ref: "#/components/schemas/Key"}}
    History: {name: X-Session-History, in: header, description: "Says that the messages are all new, or the whole history.", schema: {type: string, enum: [delta, full]}}
    Heartbeat: {name: X-Heartbeat, in: header, description: Marks a turn that a timer began., schema: {type: boolean}}

  headers:
    Engine: {description: The engine that served the request., schema: {type: string}}
    Degraded: {description: Why legacy stood in for the selected engine., schema: {type: string}}

  requestBodies:
    Chat:
      required: true
      content:
        application/json:
          schema:
            description: OpenAI's request. Members that are not listed pass through.
            type: object
            required: [model, messages]
            properties:
              model: {type: string, minLength: 1, maxLength: 512}
              messages: {type: array, minItems: 1, items: {$ref: "#/components/schemas/ChatMessage"}}
              tools: {type: [array, "null"], items: {type: object}}
              stream: {type: [boolean, "null"]}
              n: {type: [integer, "null"], description: A session takes only 1.}
              isHeartbeat: {type: [boolean, "null"], description: The same as `X-Heartbeat`.}
            additionalProperties: true
    Messages:
      required: true
      content:
        application/json:
          schema:
            description: Anthropic's request. Members that are not listed pass through.
            type: object
            required: [model, messages]
            properties:
              model: {type: string, minLength: 1, maxLength: 512}
              messages: {type: array, minItems: 1, items: {type: object, required: [role, content], additionalProperties: true}}
              stream: {type: [boolean, "null"]}
            additionalProperties: true
    Responses:
      required: true
      content:
        application/json:
          schema:
            description: OpenAI's request. Members that are not listed pass through.
            type: object
            required: [model, input]
            properties:
              model: {type: string, minLength: 1, maxLength: 512}
              input: {type: [string, array], items: {type: object}}
              previous_response_id: {type: [string, "null"], description: Continues the session that gave this id.}
              stream: {type: [boolean, "null"]}
            additionalProperties: true
    Inference:
      description: The provider's own request. The gateway reads only `model`.
      required: true
      content:
        application/json:
          schema: {type: object, properties: {model: {type: [string, "null"]}}, additionalProperties: true}
        multipart/form-data:
          schema: {type: object, properties: {model: {type: string}}, additionalProperties: true}
    PluginID:
      required: true
      content:
        application/json:
          schema: {type: object, required: [id], properties: {id: {type: string, pattern: "^[A-Za-z0-9_-]{0,64}$"}}, additionalProperties: false}

  responses:
    Error:
      description: A refusal or a failure. `reference/http-api.md` lists the statuses and codes. An upstream's error keeps its own.
      headers:
        Retry-After: {description: "When to try again, on 503, on `session_busy`, and if the upstream said.", schema: {type: string}}
        X-Should-Retry: {description: "`false` where a retry would only fail again.", schema: {type: boolean}}
        WWW-Authenticate: {description: "`Bearer`, if the gateway's own token is missing or unknown.", schema: {type: string}}
        Allow: {description: "The route's methods, on 405.", schema: {type: string}}
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Error"}
    Chat:
      description: |
        The model's reply, which in a session is durable. A stream ends with the data `[DONE]`, or else with an error.
        The headers come only in a session, and only where they apply.
      headers: &replyHeaders
        X-Context-Excerpted: {description: How many messages of the current turn were cut or left out., schema: {type: integer}}
        X-Context-Adapted: {description: "The fields that were left out or renamed, since the model refuses them.", schema: {type: string}}
        X-Context-Not-Carried: {description: What the request had and its backend's API has no place for., schema: {type: string}}
        X-Session-Key: {description: "The session that the request went to, percent-encoded.", schema: {type: string}}
        X-Side-Call: {description: The request was no turn., schema: {type: boolean}}
        X-Turn-Id: {description: The same for each step of a tool loop., schema: {type: string}}
        X-Context-Engine: {$ref: "#/components/headers/Engine"}
        X-Context-Degraded: {$ref: "#/components/headers/Degraded"}
        X-Context-Compacted: {description: This request compacted the history., schema: {type: boolean}}
        X-Context-Trimmed: {description: "How many messages the prompt lacked, or had cut, that no summary covers.", schema: {type: integer}}
        X-Context-Truncated: {description: "The tokens that the model reported, if they show that its server cut the prompt.", schema: {type: integer}}
        X-Context-Images-Dropped: {description: How many images and other attachments the prompt had as markers., schema: {type: integer}}
        X-Session-Branched: {description: "The entry that the session branched after, or `start`.", schema: {type: string}}
        Idempotent-Replayed: {description: The reply is a stored one., schema: {type: boolean}}
        Server-Timing: {description: "Milliseconds in `queue`, `assemble`, `compact`, `log` and `model`.", schema: {type: string}}
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Completion"}
        text/event-stream:
          schema: {anyOf: [{$ref: "#/components/schemas/Completion"}, {$ref: "#/components/schemas/Error"}]}
    Reply:
      description: The model's reply in the request's API, which in a session is durable.
      headers: *replyHeaders
      content: {application/json: {}, text/event-stream: {}}
    MessagesError:
      description: As `Error`, in Anthropic's shape.
      content:
        application/json:
          schema:
            type: object
            required: [type, error]
            properties:
              type: {const: error}
              error:
                type: object
                required: [type, message]
                properties: {type: {type: string}, message: {type: string}, code: {type: string}, param: {type: string}}
    Models:
      description: OpenAI's list of models, or Anthropic's for a request with `anthropic-version`.
      content:
        application/json:
          schema:
            type: object
            required: [data]
            properties:
              object: {const: list}
              data: {type: array, items: {type: object, required: [id], properties: {id: {type: string}}, additionalProperties: true}}
            additionalProperties: true
    Model:
      description: OpenAI's model object, with whatever else the backend says of the model.
      content:
        application/json:
          schema: {type: object, required: [id, object], properties: {id: {type: string}, object: {const: model}}, additionalProperties: true}
    Inference:
      description: The provider's own reply, as it arrives.
      content: {application/json: {}, text/event-stream: {}, "*/*": {}}
    Session:
      description: The session, with its `context`.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Session"}
    Pin:
      description: The entry's new state.
      content:
        application/json:
          schema: {type: object, required: [id, pinned], properties: {id: {type: string}, pinned: {type: boolean}}}
    Subagent:
      description: The child.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Subagent"}
    Plugin:
      description: The plugin, after the change.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Plugin"}
    Plugins:
      description: All of them, in one page.
      content:
        application/json:
          schema:
            type: object
            required: [data, next]
            properties:
              data: {type: array, items: {$ref: "#/components/schemas/Plugin"}}
              next: {$ref: "#/components/schemas/Next"}
    Slots:
      description: The id in each slot. That of `memory` may be empty.
      content:
        application/json:
          schema: {type: object, required: [contextEngine, memory], properties: {contextEngine: {type: string}, memory: {type: string}}}
    Job:
      description: Lines of progress, and then one with `result` or `error`. The job stops if its client goes away. One that fails before its first line gets an ordinary error status.
      content:
        application/x-ndjson:
          schema:
            type: object
            properties:
              done: {type: integer}
              total: {type: integer}
              error: {type: string}
              result:
                oneOf:
                  - $ref: "#/components/schemas/Restored"
                  - $ref: "#/components/schemas/Verified"
                  - $ref: "#/components/schemas/Rebuilt"
                  - $ref: "#/components/schemas/Nodes"

  schemas:
    Key: {type: string, minLength: 1, description: "Any UTF-8 text, of at most `max-key-bytes`."}
    Next: {type: string, description: "The cursor of the next page, or empty at the end."}
    Time: {type: string, format: date-time}
    Error:
      type: object
      required: [error]
      properties:
        error:
          description: Without a session, an upstream's error may pass through in a shape of its own.
          type: object
          required: [message, type, param, code]
          properties:
            message: {type: string}
            type: {type: string}
            param: {type: [string, "null"], description: The field or header at fault.}
            code: {type: string}

    ChatMessage:
      description: A message in OpenAI's shape.
      type: object
      required: [role]
      properties:
        role: {type: string, examples: [system, developer, user, assistant, tool]}
        content: {type: [string, array, "null"], items: {type: object}}
        name: {type: string}
        tool_calls: {type: [array, "null"], items: {type: object}}
        tool_call_id: {type: string}
      additionalProperties: true
    Completion:
      description: OpenAI's completion, or a chunk of one. Members that are not listed pass through.
      type: object
      required: [choices]
      properties:
        id: {type: string}
        object: {type: string, examples: [chat.completion, chat.completion.chunk]}
        created: {type: integer}
        model: {type: string}
        choices:
          type: array
          items:
            type: object
            properties:
              index: {type: integer}
              message: {$ref: "#/components/schemas/ChatMessage"}
              delta: {type: object, description: "In a chunk, a piece of the message."}
              finish_reason: {type: [string, "null"]}
            additionalProperties: true
        usage: {type: [object, "null"]}
      additionalProperties: true
    Message:
      description: A message in the engine's shape. Other roles, blocks and members are kept.
      type: object
      required: [role]
      properties:
        role: {type: string, examples: [user, assistant, toolResult, compactionSummary]}
        content: {type: [string, array], items: {$ref: "#/components/schemas/Block"}}
        name: {type: string, description: The speaker.}
        toolCallId: {type: string}
        toolName: {type: string}
        isError: {type: boolean}
        summary: {type: string, description: The text of a `compactionSummary`.}
        timestamp: {type: integer, format: int64, description: Unix milliseconds.}
      additionalProperties: true
    Block:
      type: object
      required: [type]
      properties:
        type: {type: string, examples: [text, thinking, toolCall, image]}
        text: {type: string}
        thinking: {type: string}
        thinkingSignature: {type: string}
        id: {type: string, description: "With `name` and `arguments`, a tool call."}
        name: {type: string}
        arguments: {type: object}
        data: {type: string, description: "An image in base64, with `mimeType`. It may have a `url` instead."}
        mimeType: {type: string}
        url: {type: string}
      additionalProperties: true
    EitherMessage:
      anyOf: [{$ref: "#/components/schemas/Message"}, {$ref: "#/components/schemas/ChatMessage"}]
    Entry:
      type: object
      required: [id, message]
      properties:
        id: {type: string}
        position: {type: integer, description: Its index on its branch. Only the route `entries` gives it.}
        message: {$ref: "#/components/schemas/Message"}
        tokens: {type: integer}
        pinned: {type: boolean}
    Match:
      type: object
      required: [id, position, role, score, text]
      properties:
        id: {type: string}
        position: {type: integer}
        role: {type: string}
        name: {type: string}
        timestamp: {type: integer, format: int64}
        score: {type: number}
        text: {type: string, description: The entry's passage that matches best.}

    Session:
      type: object
      required: [key, sessionId, createdAt, updatedAt, activeAt, state, messages, turns, sideCalls, compactions, billedTokens, leases, frames, subagents, engine, ownEngine]
      properties:
        key: {type: string}
        sessionId: {type: string}
        createdAt: {$ref: "#/components/schemas/Time"}
        updatedAt: {$ref: "#/components/schemas/Time"}
        activeAt: {$ref: "#/components/schemas/Time", description: "When the conversation last moved. Heartbeats, compactions and side calls do not count."}
        title: {type: string, description: "The one that the client had a model write, or else the user's first sentence, without wrappers such as `<system-reminder>`."}
        client: {type: string, description: "The program that sent the latest turn: its name in the table of clients' ids, or else the first word of its `User-Agent`."}
        sideCalls: {type: integer}
        state: {type: string, enum: [idle, running, waiting, damaged, needsUpgrade], description: "`waiting` is for tool results."}
        damage: {type: string}
        messages: {type: integer}
        turns: {type: integer}
        compactions: {type: integer}
        billedTokens: {$ref: "#/components/schemas/Usage"}
        usage: {$ref: "#/components/schemas/UsageCount", description: Of its answered calls. Lists leave it out.}
        openTurnId: {type: string}
        leases:
          description: Work that runs beside the turns.
          type: array
          items:
            type: object
            required: [id, engine, purpose, holder, expires]
            properties:
              id: {type: string}
              engine: {type: string}
              purpose: {type: string}
              holder: {type: string}
              expires: {$ref: "#/components/schemas/Time"}
        frames: {type: integer, description: "The number of the log's last frame, and so a cursor for the events after now."}
        subagents: {type: array, description: The children that have not ended., items: {$ref: "#/components/schemas/Subagent"}}
        parentKey: {type: string}
        engine: {type: string, description: The one selected for the session.}
        ownEngine: {type: boolean, description: False if `engine` is the slot's.}
        context:
          description: What the next turn will be assembled from.
          type: object
          required: [messages, tokens, lastPromptTokens, summarised, pinned]
          properties:
            messages: {type: integer}
            tokens: {type: integer}
            lastPromptTokens: {type: integer}
            summary: {type: string}
            summarised: {type: integer, description: How many of the transcript's first messages the summary stands for.}
            pinned: {type: array, items: {type: string}}
    Subagent:
      type: object
      required: [id, childSessionKey, contextMode, state]
      properties:
        id: {type: string, description: The child's session id.}
        childSessionKey: {type: string, description: Empty once the child has been deleted or rolled back.}
        contextMode: {type: string, enum: [isolated, fork]}
        state: {type: string, enum: [prepared, running, ended, rolledBack]}
        reason: {type: string, enum: [completed, released, deleted, swept]}
        expiresAt: {$ref: "#/components/schemas/Time"}
    Compaction:
      type: object
      properties:
        summary: {type: string}
        firstKeptEntryId: {type: string, description: Left out if the summary covers every entry.}
        tokensBefore: {type: integer}
        tokensAfter: {type: integer}
        sessionId: {type: string, description: The id that the engine's later calls for this session carry.}
        details: {description: Anything that the engine adds.}
    Usage:
      type: object
      required: [input, output]
      properties:
        input: {type: integer}
        output: {type: integer}
        cacheRead: {type: integer, description: "Of one call, if its provider reported it."}
        cacheWritten: {type: integer, description: The same.}
        summed: {type: boolean, description: "The provider ran tools of its own, and input adds up its passes over the prompt."}
    Tally:
      type: object
      required: [messages, compactions, other]
      properties: {messages: {type: integer}, compactions: {type: integer}, other: {type: integer}}

    Event:
      type: object
      required: [id, type, time, frame, epoch, data]
      properties:
        id: {type: string}
        type: {type: string, examples: [step.admitted, prompt.planned, model.replied, turn.committed, compaction.recorded]}
        time: {$ref: "#/components/schemas/Time"}
        frame: {type: integer, description: The number of the write that holds it.}
        epoch: {type: integer}
        data: {type: object, description: Its members depend on the type. The Go package `events` defines them.}
        session: {type: string, description: "The session's key, where the events are those of several."}
        entries:
          description: In a timeline, this stands for the event's messages.
          type: object
          required: [count, tokens, last]
          properties:
            count: {type: integer}
            tokens: {type: integer}
            last: {type: string}
            rounds: {type: integer, description: How many of them are of an engine's hidden tool rounds.}
            asked: {type: string}
            said: {type: string}
    EventOrError:
      description: An error ends the stream.
      oneOf: [{$ref: "#/components/schemas/Event"}, {$ref: "#/components/schemas/Error"}]
    Prompt:
      type: object
      required: [id, time, purpose, engine, model, status, estimatedTokens, tokens]
      properties:
        id: {type: string}
        time: {$ref: "#/components/schemas/Time"}
        turnId: {type: string}
        purpose: {type: string, enum: [turn, side, summary, engine, host], description: "`host` is for what the route `assemble` gave."}
        turn: {type: integer, description: The number of the turn that it is for.}
        engine: {type: string}
        model: {type: string}
        api: {type: string, enum: [anthropic, responses], description: "The client's API, unless that is OpenAI's chat."}
        adapted: {type: array, items: {type: string}, description: As in `X-Context-Adapted`.}
        excerpted: {type: integer, description: As in `X-Context-Excerpted`.}
        notCarried: {type: array, items: {type: string}, description: As in `X-Context-Not-Carried`.}
        degraded: {type: string}
        contextProjection: {$ref: "#/components/schemas/Projection"}
        thread:
          description: Set if the backend was asked to keep the prompt. The prompt's tokens then cover the whole thread.
          type: object
          properties:
            backend: {type: string}
            previous: {type: string, description: The response that the prompt continues.}
            held: {type: integer, description: How many of the prompt's first messages the thread has.}
        view:
          description: How many messages of the client's history differed from its request before.
          type: object
          properties:
            dropped: {type: integer}
            restored: {type: integer}
            reworded: {type: integer}
            respelled: {type: integer, description: They say the same in another form.}
            added: {type: integer}
            compacted: {type: boolean, description: The client replaced its older messages by a summary.}
        status: {type: string, enum: [replied, failed, unanswered, given]}
        error: {type: string}
        requestId: {type: string, description: "The provider's id for the call, if it gave one."}
        truncated: {type: boolean, description: The server seems to have read only part of the prompt.}
        estimatedTokens: {type: integer}
        tokens:
          type: object
          properties:
            system: {type: integer}
            tools: {type: integer}
            summary: {type: integer}
            history: {type: integer}
            additions: {type: integer}
            turn: {type: integer}
        tokenBudget: {type: integer}
        usage: {$ref: "#/components/schemas/Usage"}
        clientTokens: {type: integer, description: "The gateway's count of the client's request with its whole history, or 0 if no client asked for the call."}
        cost: {type: number, description: At the config file's prices.}
        prefix:
          description: How a turn's prompt compares with the latest before it that did not fail.
          type: object
          required: [since]
          properties:
            since: {type: string, description: That prompt's id.}
            break:
              description: The first difference. It is absent if the prompt only adds to that one.
              type: object
              required: [part, cause, why]
              properties:
                part: {type: string, enum: [model, tools, addition, system, message]}
                message: {type: integer, description: "Counted from 1, after the system prompt."}
                entry: {type: string, description: The entry that the earlier prompt had there.}
                cause: {type: string, enum: [client, clientCompaction, compaction, engine, gateway]}
                why: {type: string}
        repaired: {type: integer}
        trimmed: {type: integer}
        imagesDropped: {type: integer}
        resultsPruned: {type: integer}
    Projection:
      type: object
      required: [mode]
      properties:
        mode: {type: string, enum: [per_turn, thread_bootstrap]}
        epoch: {type: string}
        fingerprint: {type: string}
    ShadowReport:
      type: object
      required: [engine, sessions, failed, waiting, serving, shadow, data]
      properties:
        engine: {type: string, description: Empty if there is no shadow.}
        sessions: {type: integer}
        failed: {type: integer}
        waiting: {type: integer}
        serving: {type: object, additionalProperties: true, description: A score as `pipeline eval --json` gives it.}
        shadow: {type: object, additionalProperties: true}
        data: {type: array, maxItems: 100, description: The latest sessions., items: {type: object, additionalProperties: true}}
    Moment:
      description: A model call's id, its number in the session, and its turn's.
      type: object
      properties:
        prompt: {type: string}
        call: {type: integer}
        turn: {type: integer}
    Stretch:
      description: Consecutive entries with one fate, from `position` to the entry `last`.
      type: object
      required: [fate, count, tokens]
      properties:
        fate:
          type: string
          description: |
            - `history`, `turn`, `pinned`, `summary`: sent as that.
            - `made`: sent, and written or shortened by the engine or the gateway.
            - `added`: sent, but not in the transcript, as with a client's summary, a system message or a prefill.
            - `excerpted`, `recalled`, `folded`: not sent whole, but the source of a message that was.
            - `dropped`: no longer in the history that the client sends.
            - `summarised`: replaced by the summary.
            - `excluded`: an idle heartbeat, empty, or of a role that no model takes.
            - `pruned`: cut or left out because its turn outgrew its room.
            - `trimmed`: missing from a prompt that the gateway had to cut.
            - `engine`: left out or changed by the engine.
            - `branch`, `rewritten`: on a branch that the session had left, or replaced by an engine's rewrite.
            - `failed`: part of a request that failed.
            - `uncarried`: sent without the part that has the text, such as reasoning that the backend does not take.
          enum: [history, turn, pinned, summary, made, added, excerpted, recalled, folded, summarised, excluded, pruned, trimmed, engine, branch, rewritten, dropped, failed, uncarried]
        why: {type: string, description: The fate in words.}
        from: {type: array, description: What a made message came from., items: {$ref: "#/components/schemas/Stretch"}}
        in: {type: integer, description: The index in `sent` of the message that was made from it.}
        holds: {type: boolean, description: A sent message has the text.}
        message: {type: object, description: "A sent message in the engine's shape, before any API merged or split it."}
        withheld: {type: array, description: The indexes of its blocks of reasoning that the request lacks., items: {type: integer}}
        sent: {type: boolean, description: "In a match, whether the text got into the prompt from this entry."}
        last: {type: string}
        position: {type: integer}
        count: {type: integer}
        tokens: {type: integer}
        role: {type: string}
        preview: {type: string}

    Slot: {type: string, enum: [contextEngine, memory]}
    Plugin:
      description: A plugin's state, with what it declared when it registered.
      type: object
      required: [id, name, selected, state, source, workers]
      properties:
        id: {type: string}
        name: {type: string}
        version: {type: string}
        slot: {$ref: "#/components/schemas/Slot"}
        selected: {type: boolean}
        state: {type: string, enum: [ready, quarantined, disabled, offline]}
        source: {type: string, enum: [builtin, command, installed, unmanaged]}
        workers: {type: integer}
        quarantine: {$ref: "#/components/schemas/Quarantine"}
        quarantinedElsewhere: {type: object, description: By the other gateway's name., additionalProperties: {$ref: "#/components/schemas/Quarantine"}}
        quarantinedForOthers: {type: array, description: Those that hold for other tenants., items: {$ref: "#/components/schemas/Quarantine"}}
        note: {type: string, description: Anything else that keeps it from serving.}
        ownsCompaction: {type: boolean}
        shapesOpenTurn: {type: boolean}
        tools:
          description: Those that it offers the model.
          type: array
          items: {type: object, required: [name], properties: {name: {type: string}, description: {type: string}, parameters: {type: object}}}
        transcriptSemantics: {type: object}
        turnMaintenanceMode: {type: string, enum: [foreground, background]}
        acceptedHostParams: {type: array, items: {type: string}}
        hostRequirements: {type: object}
    Quarantine:
      type: object
      required: [engine, operation, cause, since]
      properties:
        engine: {type: string}
        tenant: {type: string, description: "The only one that it holds for, which is empty for the default one. Absent if it holds for all."}
        node: {type: string, description: "In `quarantinedForOthers`, the gateway's name if that is another."}
        operation: {type: string}
        cause: {type: string}
        since: {$ref: "#/components/schemas/Time"}

    Status:
      type: object
      description: "`doctor` has `ok`, `findings` and `omitted` beside it, and not within."
      required: [quorum, nodes, streams]
      properties:
        ok: {type: boolean}
        findings: {$ref: "#/components/schemas/Findings"}
        omitted: {type: integer}
        quorum: {type: boolean}
        nodes:
          description: The gateway that answered is first.
          type: array
          items:
            type: object
            required: [name, started, ready, projectionLag]
            properties:
              name: {type: string}
              started: {$ref: "#/components/schemas/Time"}
              ready: {type: boolean, description: "What its `/readyz` says."}
              projectionLag: {type: integer}
              quarantines: {type: array, items: {$ref: "#/components/schemas/Quarantine"}}
              error: {type: string}
        streams:
          type: array
          items:
            type: object
            required: [name, replicas, records, bytes, lastSequence]
            properties:
              name: {type: string}
              leader: {type: string}
              replicas: {type: integer}
              behind: {type: array, items: {type: string}}
              missing: {type: integer, description: How many of the replicas have no node.}
              records: {type: integer, format: int64}
              bytes: {type: integer, format: int64}
              lastSequence: {type: integer, format: int64}
              restoring: {type: boolean}
              error: {type: string}
    Findings:
      description: The first 1,000. `omitted` counts the rest.
      type: array
      items:
        type: object
        required: [kind, problem, remedy]
        properties:
          kind: {type: string}
          problem: {type: string}
          remedy: {type: string}
          node: {type: string, description: The gateway that has the problem.}
          unready: {type: boolean, description: "That gateway's `/readyz` fails because of it."}
          subject: {type: string}
          tenant: {type: string}
          key: {type: string}
    Restored:
      type: object
      required: [records, hash]
      properties:
        records: {type: integer}
        hash: {type: string}
        skipped: {type: array, description: The subjects of the sessions that were left out., items: {type: string}}
    Verified:
      type: object
      required: [ok, findings, sessions, records]
      properties:
        ok: {type: boolean}
        findings: {$ref: "#/components/schemas/Findings"}
        omitted: {type: integer}
        sessions: {type: integer}
        records: {type: integer}
        accepted: {type: integer}
    UsageCount:
      description: A sum of calls. A figure that none of them has is absent.
      type: object
      required: [calls, inputTokens, outputTokens, estimatedCalls, cacheReportedCalls]
      properties:
        tenant: {type: string, description: In a report.}
        model: {type: string, description: In a report's data.}
        calls: {type: integer}
        inputTokens: {type: integer, description: With what the provider read from its cache and wrote to it.}
        outputTokens: {type: integer}
        estimatedCalls: {type: integer, description: "Those whose provider reported no usage, so that their tokens are an estimate. A session's sums have no estimates."}
        cacheReadTokens: {type: integer}
        cacheWrittenTokens: {type: integer}
        cacheReportedCalls: {type: integer, description: Those whose provider reported either.}
        sentTokens: {type: integer, description: "The gateway's count of the prompts, with summaries and hidden rounds."}
        clientTokens: {type: integer, description: "Its count of the clients' requests, each with its whole history."}
        cost: {type: number, description: "At the config file's prices. A tenant has one only if all its models have a price."}
        pricedCalls: {type: integer, description: "In a session, the calls that cost covers."}
        comparedCalls: {type: integer, description: "In a session, the calls that sentTokens and clientTokens cover."}
    UsageReport:
      type: object
      required: [data, tenants, gateways]
      properties:
        data: {type: array, description: By tenant and model., items: {$ref: "#/components/schemas/UsageCount"}}
        tenants: {type: array, description: By tenant., items: {$ref: "#/components/schemas/UsageCount"}}
        gateways: {type: array, items: {type: string}, description: Those that answered. The calls of any other are not counted.}
    Nodes:
      type: object
      required: [deployment, nodes]
      properties:
        deployment: {enum: [cluster, single, external]}
        nodes:
          type: array
          items: {type: object, required: [name, up], properties: {name: {type: string}, up: {type: boolean}, leader: {type: boolean}}}
        streams:
          type: array
          items:
            type: object
            required: [name, current]
            properties:
              name: {type: string}
              current: {type: array, items: {type: string}, description: The nodes that have a current copy.}
              behind: {type: array, items: {type: string}, description: "Those that should have one, and are down or catching up."}
        removed: {type: array, items: {type: string}, description: Names that cannot be used again.}
        findings: {$ref: "#/components/schemas/Findings"}
    Rebuilt: {type: object, required: [node, sequences], properties: {node: {type: string}, sequences: {type: integer}}}
