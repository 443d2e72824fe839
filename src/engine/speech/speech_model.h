#pragma once

#include "audio/mel.h"
#include "engine/checkpoint/checkpoint.h"
#include "engine/speech/speech_tokens.h"
#include "models/whisper.h"
#include "nybble/model.h"

namespace nybble {

bool is_speech_model(const Checkpoint& checkpoint);

/// Whisper's weights on a device, and what turns sound and text into its inputs.
struct SpeechModel {
  SpeechModel(const Checkpoint& checkpoint, const ModelOptions& options);

  Device device;
  CacheTypes cache_types;
  Whisper network;
  Tokenizer tokenizer;
  SpeechTokens tokens;
  MelSpectrogram spectrogram;
};

}  // namespace nybble
