/** The set of the words in a text. */
export const words = (text: string) => new Set(text.trim().split(/\s+/));
