/** The error of a plugin that has used a part of OpenClaw which is not here. */
export class MissingPart extends Error {
  override readonly name = "MissingPart";

  constructor(part: string) {
    super(`the plugin needs ${part}, which only OpenClaw itself has`);
  }
}

/** What calling a stand-in does. */
export type Use = (part: string) => unknown;

export const refuse: Use = (part) => {
  throw new MissingPart(part);
};

/**
 * Returns what is supplied, with a stand-in for every other member. A plugin may hold one, as it does when it imports
 * helpers for its tools. Only calling one fails, and the error names it.
 */
export function withStandIns<T extends object>(supplied: T, nameOf: (member: string) => string, use = refuse): T {
  return new Proxy(supplied, {
    get(target, member, receiver) {
      const probe = typeof member === "symbol" || ["then", "default", "toJSON"].includes(member);
      return probe || Object.hasOwn(target, member) ? Reflect.get(target, member, receiver) : standIn(nameOf(member), use);
    },
  });
}

function standIn(part: string, use: Use): unknown {
  function call(): unknown {
    return use(part);
  }
  return new Proxy(call, {
    get: (target, member) =>
      typeof member === "symbol" || member === "then" || member in target ? Reflect.get(target, member) : standIn(`${part}.${member}`, use),
  });
}
