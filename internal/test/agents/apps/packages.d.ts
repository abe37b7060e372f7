// As much of the SDKs as the apps use. They are installed beside the agents, where the type checker does not look.

declare module "zod" {
  interface Schema {
    default(value: string): Schema;
  }
  export const z: { string(): Schema; object(fields: Record<string, Schema>): Schema };
}

declare module "@ai-sdk/openai" {
  export function openai(model: string): object;
}

declare module "ai" {
  export interface Result {
    text: string | PromiseLike<string>;
    responseMessages: object[] | PromiseLike<object[]>;
  }
  export function generateText(settings: object): Promise<Result>;
  export function streamText(settings: object): Result;
  export function isStepCount(count: number): object;
  export function tool(definition: object): object;
}

declare module "@openai/agents" {
  export class Agent {
    constructor(settings: object);
  }
  interface Result {
    finalOutput: string;
    history: object[];
    lastResponseId: string;
    completed?: Promise<void>;
  }
  export function run(agent: Agent, input: object[], options?: object): Promise<Result>;
  export function tool(definition: object): object;
}
