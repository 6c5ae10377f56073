deploy_library(deploy-accuracy
  SOURCES AutoPrecision.cpp Check.cpp DecoderCheck.cpp Noise.cpp Original.cpp RecordedOptions.cpp
          StoredValues.cpp Tipping.cpp Trace.cpp
  LINK deploy-compiler)
deploy_use_frontend_header(deploy-accuracy)
