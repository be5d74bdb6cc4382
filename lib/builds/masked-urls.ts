import { maskedUrl } from '../text/url';

/** Masks each URL in a text that came from elsewhere, such as the error of a caller's `fetch`. */
export function withMaskedUrls(text: string): string {
  return text.replace(/\b[a-z][a-z\d+.-]{0,20}:\/\/[^\s"]+/gi, (url) => maskedUrl(url));
}

/** A value that should have been an address, fit to be quoted in the error that refuses it. */
export function maskedValue(value: unknown): unknown {
  return typeof value === 'string' ? maskedUrl(value) : value;
}
