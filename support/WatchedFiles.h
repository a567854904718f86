// Notices a model's file changing while a program works on it. Weights are mapped, not copied, so
// whatever is written to the file shows through.

#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace warpsmith {

/// For programs: until this is called, no file is watched.
void startWatchingFiles();

/// Notes the state of a file that is about to be opened.
void watchFile(const std::filesystem::path &path);

/// The models read so far, with their external data.
std::vector<std::filesystem::path> watchedFiles();

/// The refusal for a watched file that has changed, or nothing if none has.
std::string describeChangedFile();

/// Refuses a change. Call it when all has been read, just before the result is made public.
void refuseChangedFiles();

/// Whether `refuseChangedFiles` has run since the last file was opened.
bool areFilesSettled();

} // namespace warpsmith
