exports.fromMemory = (availableTools) => require("openclaw/plugin-sdk/core").buildMemorySystemPromptAddition({ availableTools }) ?? "";
