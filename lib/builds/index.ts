import '../esm-bundle';

export { ensureBestBuild } from './ensure';
export { estimateModel } from './estimate/estimate';
export type * from './estimate/types';
export { findInstalled, installBuild } from './install';
export { preferredBuilds } from './preferred';
export type {
  ArchivePin,
  BestBuild,
  BuildPin,
  BuildProgress,
  EnsureOptions,
  Fetch,
  FindOptions,
  InstalledBuild,
  InstallOptions,
  Pins,
  PreferredOptions,
} from './types';
