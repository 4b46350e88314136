/* The symbols that libweft.so exports. `tools/lint --fix --only exports` writes
   this from the public headers. A line that goes away breaks programs.

   Those of C++ have the release for their version, so that a program built for
   another fails to start, and does not misread a struct. */
WEFT_C {
  global:
    weft_error_changed_state;
    weft_error_message;
    weft_executor_create;
    weft_executor_free;
    weft_executor_run;
    weft_executor_start;
    weft_program_free;
    weft_program_input;
    weft_program_load;
    weft_program_make_training;
    weft_program_output;
    weft_program_parse;
    weft_program_persistent;
    weft_scope_create;
    weft_scope_free;
    weft_scope_get;
    weft_scope_set;
    weft_step_cancel;
    weft_step_free;
    weft_step_has_ended;
    weft_step_result;
    weft_step_wait;
    weft_tensor_borrow;
    weft_tensor_data;
    weft_tensor_dtype;
    weft_tensor_free;
    weft_tensor_from_dlpack;
    weft_tensor_from_unversioned_dlpack;
    weft_tensor_rank;
    weft_tensor_shape;
    weft_tensor_to_dlpack;
    weft_tensor_to_unversioned_dlpack;
    weft_version;
};
WEFT_CXX_@VERSION@ {
  global:
    /* weft::AddGradients */
    _ZN4weft12AddGradientsERNS_7ProgramERKNS_10OpRegistryERKSt3mapINSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEENS_6TensorESt4lessIvESaISt4pairIKSB_SC_EEERSG_RKSt6vectorISB_SaISB_EE;
    /* weft::AddLoss */
    _ZN4weft7AddLossERNS_7ProgramERKNS_10OpRegistryERKSt3mapINSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEENS_6TensorESt4lessIvESaISt4pairIKSB_SC_EEERKNS_11LossOptionsE;
    /* weft::AddOptimizer */
    _ZN4weft12AddOptimizerB5cxx11ERNS_7ProgramERKSt6vectorINS_8GradientESaIS3_EERKNS_16OptimizerOptionsE;
    /* weft::Allocator */
    _ZT?N4weft9AllocatorE;
    /* weft::Attributes::Attributes */
    _ZN4weft10AttributesC?ESt16initializer_listISt4pairIKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEESt7variantIJldS8_St6vectorIlSaIlEESB_IdSaIdEENS_6TensorEEEEE;
    /* weft::Attributes::GetFloat */
    _ZNK4weft10Attributes8GetFloatESt17basic_string_viewIcSt11char_traitsIcEESt8optionalIdE;
    /* weft::Attributes::GetFloats */
    _ZNK4weft10Attributes9GetFloatsESt17basic_string_viewIcSt11char_traitsIcEESt8optionalISt6vectorIdSaIdEEE;
    /* weft::Attributes::GetInt */
    _ZNK4weft10Attributes6GetIntESt17basic_string_viewIcSt11char_traitsIcEESt8optionalIlE;
    /* weft::Attributes::GetInts */
    _ZNK4weft10Attributes7GetIntsESt17basic_string_viewIcSt11char_traitsIcEESt8optionalISt6vectorIlSaIlEEE;
    /* weft::Attributes::GetString */
    _ZNK4weft10Attributes9GetStringESt17basic_string_viewIcSt11char_traitsIcEESt8optionalINSt7__cxx1112basic_stringIcS3_SaIcEEEE;
    /* weft::Attributes::GetTensor */
    _ZNK4weft10Attributes9GetTensorESt17basic_string_viewIcSt11char_traitsIcEESt8optionalINS_6TensorEE;
    /* weft::Attributes::Has */
    _ZNK4weft10Attributes3HasESt17basic_string_viewIcSt11char_traitsIcEE;
    /* weft::Attributes::Set */
    _ZN4weft10Attributes3SetENSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEESt7variantIJldS6_St6vectorIlSaIlEES8_IdSaIdEENS_6TensorEEE;
    /* weft::Attributes::operator== */
    _ZNK4weft10AttributeseqERKS0_;
    /* weft::AvailableCores */
    _ZN4weft14AvailableCoresEv;
    /* weft::BuiltinOps */
    _ZN4weft10BuiltinOpsEv;
    /* weft::CapturedWork */
    _ZT?N4weft12CapturedWorkE;
    /* weft::CheckAllocator */
    _ZN4weft14CheckAllocatorERKSt8functionIFSt10shared_ptrINS_9AllocatorEENS_5PlaceEEES4_;
    /* weft::CheckCommunicator */
    _ZN4weft17CheckCommunicatorERNS_12CommunicatorERKSt6vectorINS_5PlaceESaIS3_EEPNS_12ProcessGroupE;
    /* weft::CheckCompression */
    _ZN4weft16CheckCompressionERKNS_11CompressionE;
    /* weft::CheckThreadPool */
    _ZN4weft15CheckThreadPoolERKSt8functionIFvS0_IFvvEEEE;
    /* weft::ChooseParameters */
    _ZN4weft16ChooseParametersERKNS_7ProgramERKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEESA_;
    /* weft::Communicator */
    _ZT?N4weft12CommunicatorE;
    /* weft::DataTypeFromOnnx */
    _ZN4weft16DataTypeFromOnnxEl;
    /* weft::Describe */
    _ZN4weft8DescribeB5cxx11ESt4spanIKNS_10CollectiveELm18446744073709551615EE;
    /* weft::ElementwiseLabels */
    _ZN4weft17ElementwiseLabelsERKNS_9SignatureE;
    /* weft::Error */
    _ZT?N4weft5ErrorE;
    /* weft::Escaped */
    _ZN4weft7EscapedB5cxx11ESt17basic_string_viewIcSt11char_traitsIcEE;
    /* weft::Event */
    _ZT?N4weft5EventE;
    /* weft::ExplainPlan */
    _ZN4weft11ExplainPlanERKNS_7ProgramERKNS_15ExecutorOptionsERKSt3mapINSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEENS_6TensorESt4lessIvESaISt4pairIKSC_SD_EEERKSt6vectorISC_SaISC_EERSH_;
    /* weft::FindLoss */
    _ZN4weft8FindLossESt17basic_string_viewIcSt11char_traitsIcEE;
    /* weft::Fingerprint */
    _ZN4weft11FingerprintB5cxx11ERKNS_7ProgramE;
    /* weft::FromDLPack */
    _ZN4weft10FromDLPackEP15DLManagedTensor;
    _ZN4weft10FromDLPackEP24DLManagedTensorVersioned;
    /* weft::ImportOnnx */
    _ZN4weft10ImportOnnxERKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEERKNS_10OpRegistryE;
    /* weft::InInferenceMode */
    _ZN4weft15InInferenceModeERKNS_7ProgramE;
    /* weft::Interpret */
    _ZN4weft9InterpretERKNS_7ProgramERKNS_10OpRegistryERNS_5ScopeERKSt3mapINSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEENS_6TensorESt4lessIvESaISt4pairIKSE_SF_EEERKSt6vectorISE_SaISE_EE;
    /* weft::IsFloat */
    _ZN4weft7IsFloatENS_8DataTypeE;
    /* weft::JoinMpi */
    _ZN4weft7JoinMpiEP12MPI_ABI_Comm;
    _ZN4weft7JoinMpiEv;
    /* weft::LaunchedProcesses */
    _ZN4weft17LaunchedProcessesEv;
    /* weft::LoadCheckpoint */
    _ZN4weft14LoadCheckpointERKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE;
    /* weft::LoadProfile */
    _ZN4weft11LoadProfileERKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE;
    /* weft::LoadProgram */
    _ZN4weft11LoadProgramERKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEERKNS_10OpRegistryE;
    /* weft::MakeTraining */
    _ZN4weft12MakeTrainingERKNS_7ProgramERKNS_10OpRegistryERKSt3mapINSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEENS_6TensorESt4lessIvESaISt4pairIKSC_SD_EEERKNS_15TrainingOptionsE;
    /* weft::MpiGroup */
    _ZT?N4weft8MpiGroupE;
    /* weft::NewGpuStream */
    _ZN4weft12NewGpuStreamEi;
    /* weft::NumElements */
    _ZN4weft11NumElementsESt4spanIKlLm18446744073709551615EE;
    /* weft::OnnxModel::OnnxModel */
    _ZN4weft9OnnxModelC?ERKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEERKNS_10OpRegistryEb;
    /* weft::OnnxModel::Save */
    _ZNK4weft9OnnxModel4SaveERKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEERKSt3mapIS6_NS_6TensorESt4lessIvESaISt4pairIS7_SA_EEERKS9_IS6_S9_IiS6_SB_IiESaISD_IKiS6_EEESB_IS6_ESaISD_IS7_SN_EEE;
    /* weft::OnnxModel::SavedBytes */
    _ZNK4weft9OnnxModel10SavedBytesEv;
    /* weft::OnnxModel::checksum */
    _ZNK4weft9OnnxModel8checksumB5cxx11Ev;
    /* weft::OnnxModel::program */
    _ZNK4weft9OnnxModel7programEv;
    /* weft::OpRegistry::Add */
    _ZN4weft10OpRegistry3AddENS_5OpDefE;
    /* weft::OpRegistry::AddCudaKernel */
    _ZN4weft10OpRegistry13AddCudaKernelESt17basic_string_viewIcSt11char_traitsIcEESt8functionIFS5_IFvRKNS_13KernelContextEEERNS_14PrepareContextEEEPKNS_6FusionE;
    /* weft::OpRegistry::All */
    _ZNK4weft10OpRegistry3AllEv;
    /* weft::OpRegistry::CheckKnows */
    _ZNK4weft10OpRegistry10CheckKnowsERKNS_7ProgramE;
    /* weft::OpRegistry::Find */
    _ZNK4weft10OpRegistry4FindESt17basic_string_viewIcSt11char_traitsIcEE;
    /* weft::OpsInTrainingMode */
    _ZN4weft17OpsInTrainingModeERKNS_7ProgramE;
    /* weft::ParallelExecutor::BroadcastPersistents */
    _ZN4weft16ParallelExecutor20BroadcastPersistentsEv;
    /* weft::ParallelExecutor::BytesSent */
    _ZNK4weft16ParallelExecutor9BytesSentEv;
    /* weft::ParallelExecutor::LocalRows */
    _ZNK4weft16ParallelExecutor9LocalRowsEl;
    /* weft::ParallelExecutor::ParallelExecutor */
    _ZN4weft16ParallelExecutorC?ENS_7ProgramERNS_5ScopeENS_15ExecutorOptionsE;
    _ZN4weft16ParallelExecutorC?EOS0_;
    /* weft::ParallelExecutor::Run */
    _ZN4weft16ParallelExecutor3RunERKSt3mapINSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEENS_6TensorESt4lessIvESaISt4pairIKS7_S8_EEERKSt6vectorIS7_SaIS7_EERKNS_10RunOptionsE;
    /* weft::ParallelExecutor::RunAsync */
    _ZN4weft16ParallelExecutor8RunAsyncESt3mapINSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEENS_6TensorESt4lessIvESaISt4pairIKS7_S8_EEESt6vectorIS7_SaIS7_EENS_10RunOptionsE;
    /* weft::ParallelExecutor::RunPerDevice */
    _ZN4weft16ParallelExecutor12RunPerDeviceERKSt6vectorISt3mapINSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEENS_6TensorESt4lessIvESaISt4pairIKS8_S9_EEESaISG_EERKS1_IS8_SaIS8_EERKNS_10RunOptionsE;
    /* weft::ParallelExecutor::operator= */
    _ZN4weft16ParallelExecutoraSEOS0_;
    /* weft::ParallelExecutor::~ParallelExecutor */
    _ZN4weft16ParallelExecutorD?Ev;
    /* weft::ParseCompression */
    _ZN4weft16ParseCompressionESt17basic_string_viewIcSt11char_traitsIcEE;
    /* weft::ParseDataType */
    _ZN4weft13ParseDataTypeESt17basic_string_viewIcSt11char_traitsIcEE;
    /* weft::ParsePlaces */
    _ZN4weft11ParsePlacesESt17basic_string_viewIcSt11char_traitsIcEE;
    /* weft::ParseProfile */
    _ZN4weft12ParseProfileERKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE;
    /* weft::ParseProgram */
    _ZN4weft12ParseProgramESt17basic_string_viewIcSt11char_traitsIcEE;
    /* weft::PrintProfile */
    _ZN4weft12PrintProfileB5cxx11ERKNS_7ProfileE;
    /* weft::PrintProgram */
    _ZN4weft12PrintProgramB5cxx11ERKNS_7ProgramE;
    /* weft::ProcessGroup */
    _ZT?N4weft12ProcessGroupE;
    /* weft::ProcessGroup::Meet */
    _ZN4weft12ProcessGroup4MeetB5cxx11ESt17basic_string_viewIcSt11char_traitsIcEES4_NS_11FunctionRefIFvvEEE;
    _ZN4weft12ProcessGroup4MeetB5cxx11ESt17basic_string_viewIcSt11char_traitsIcEES4_NSt6chrono8durationIdSt5ratioILl1ELl1EEEE;
    /* weft::ProcessGroup::Run */
    _ZN4weft12ProcessGroup3RunESt4spanIKNS_10CollectiveELm18446744073709551615EENS_11FunctionRefIFvvEEE;
    _ZN4weft12ProcessGroup3RunESt4spanIKNS_10CollectiveELm18446744073709551615EENSt6chrono8durationIdSt5ratioILl1ELl1EEEE;
    /* weft::ProcessGroup::ShareFailure */
    _ZN4weft12ProcessGroup12ShareFailureERKNS_5ErrorENSt6chrono8durationIdSt5ratioILl1ELl1EEEE;
    /* weft::Profile::BeginStep */
    _ZN4weft7Profile9BeginStepEv;
    /* weft::Profile::Check */
    _ZNK4weft7Profile5CheckEv;
    /* weft::Profile::EndStep */
    _ZN4weft7Profile7EndStepEv;
    /* weft::ProfileGatherer::Gather */
    _ZN4weft15ProfileGatherer6GatherERKNS_7ProfileE;
    /* weft::ProfileGatherer::ProfileGatherer */
    _ZN4weft15ProfileGathererC?ERNS_12ProcessGroupENSt6chrono8durationIdSt5ratioILl1ELl1EEEE;
    /* weft::Program::AddInput */
    _ZN4weft7Program8AddInputENS_5InputE;
    /* weft::Program::AddOp */
    _ZN4weft7Program5AddOpENS_2OpE;
    /* weft::Program::AddOutput */
    _ZN4weft7Program9AddOutputENSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE;
    /* weft::Program::AddPersistent */
    _ZN4weft7Program13AddPersistentENS_10PersistentE;
    /* weft::Program::UnusedName */
    _ZNK4weft7Program10UnusedNameB5cxx11ESt17basic_string_viewIcSt11char_traitsIcEE;
    /* weft::Quoted */
    _ZN4weft6QuotedB5cxx11ESt17basic_string_viewIcSt11char_traitsIcEE;
    /* weft::ReadTensor */
    _ZN4weft10ReadTensorERKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE;
    /* weft::ReadTensors */
    _ZN4weft11ReadTensorsERKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE;
    /* weft::RestoreCheckpoint */
    _ZN4weft17RestoreCheckpointERKNS_10CheckpointERKNS_7ProgramERNS_5ScopeE;
    /* weft::RethrowWithContext */
    _ZN4weft18RethrowWithContextESt17basic_string_viewIcSt11char_traitsIcEE;
    /* weft::Rewriter */
    _ZT?N4weft8RewriterE;
    /* weft::Rewriter::Constant */
    _ZN4weft8Rewriter8ConstantENS_6TensorE;
    /* weft::Rewriter::Emit */
    _ZN4weft8Rewriter4EmitESt17basic_string_viewIcSt11char_traitsIcEESt6vectorINS_5ValueESaIS6_EENS_10AttributesE;
    /* weft::Rewriter::Ints */
    _ZN4weft8Rewriter4IntsERKSt6vectorIlSaIlEE;
    /* weft::Rewriter::Scalar */
    _ZN4weft8Rewriter6ScalarENS_8DataTypeEd;
    /* weft::Rewriter::ShapeOf */
    _ZN4weft8Rewriter7ShapeOfENS_5ValueE;
    /* weft::SaveCheckpoint */
    _ZN4weft14SaveCheckpointERKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEERKNS_10CheckpointE;
    /* weft::SaveProfile */
    _ZN4weft11SaveProfileERKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEERKNS_7ProfileE;
    /* weft::SaveSafetensors */
    _ZN4weft15SaveSafetensorsERKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEERKSt3mapIS5_NS_6TensorESt4lessIvESaISt4pairIS6_S9_EEE;
    /* weft::Scope::Get */
    _ZNK4weft5Scope3GetESt17basic_string_viewIcSt11char_traitsIcEE;
    /* weft::Scope::Has */
    _ZNK4weft5Scope3HasESt17basic_string_viewIcSt11char_traitsIcEE;
    /* weft::Scope::Names */
    _ZNK4weft5Scope5NamesB5cxx11Ev;
    /* weft::Scope::Scope */
    _ZN4weft5ScopeC?Ev;
    /* weft::Scope::Set */
    _ZN4weft5Scope3SetESt17basic_string_viewIcSt11char_traitsIcEERKNS_6TensorE;
    /* weft::Scope::~Scope */
    _ZN4weft5ScopeD?Ev;
    /* weft::SizeOf */
    _ZN4weft6SizeOfENS_8DataTypeE;
    /* weft::Stream */
    _ZT?N4weft6StreamE;
    /* weft::Tensor::Borrow */
    _ZN4weft6Tensor6BorrowENS_10TensorTypeEPv;
    /* weft::Tensor::CheckSize */
    _ZNK4weft6Tensor9CheckSizeEm;
    /* weft::Tensor::CheckType */
    _ZNK4weft6Tensor9CheckTypeENS_8DataTypeE;
    /* weft::Tensor::Clone */
    _ZNK4weft6Tensor5CloneEv;
    /* weft::Tensor::Filled */
    _ZN4weft6Tensor6FilledENS_10TensorTypeEd;
    /* weft::Tensor::Reshaped */
    _ZNK4weft6Tensor8ReshapedESt6vectorIlSaIlEE;
    /* weft::Tensor::Share */
    _ZN4weft6Tensor5ShareENS_10TensorTypeESt10shared_ptrIvE;
    /* weft::Tensor::Tensor */
    _ZN4weft6TensorC?ENS_10TensorTypeE;
    /* weft::Tensor::ToDense */
    _ZNK4weft6Tensor7ToDenseEv;
    /* weft::Tensor::WithLod */
    _ZNK4weft6Tensor7WithLodESt6vectorIS1_IlSaIlEESaIS3_EE;
    /* weft::Tensor::WithRows */
    _ZNK4weft6Tensor8WithRowsENS_12SelectedRowsE;
    /* weft::Tensor::dense_type */
    _ZNK4weft6Tensor10dense_typeEv;
    /* weft::Tensor::lod */
    _ZNK4weft6Tensor3lodEv;
    /* weft::Tensor::operator== */
    _ZNK4weft6TensoreqERKS0_;
    /* weft::Tensor::selected_rows */
    _ZNK4weft6Tensor13selected_rowsEv;
    /* weft::ThreadPool::ParallelFor */
    _ZN4weft10ThreadPool11ParallelForElNS_11FunctionRefIFvlEEE;
    /* weft::ThreadPool::ThreadPool */
    _ZN4weft10ThreadPoolC?EiSt8functionIFvS1_IFvvEEEE;
    /* weft::ThreadPool::size */
    _ZNK4weft10ThreadPool4sizeEv;
    /* weft::ThreadPool::~ThreadPool */
    _ZN4weft10ThreadPoolD?Ev;
    /* weft::ToDLPack */
    _ZN4weft8ToDLPackERKNS_6TensorE;
    /* weft::ToString */
    _ZN4weft8ToStringB5cxx11ENS_4LossE;
    _ZN4weft8ToStringB5cxx11ENS_5PlaceE;
    _ZN4weft8ToStringB5cxx11ENS_7BackendE;
    _ZN4weft8ToStringB5cxx11ENS_8DataTypeE;
    _ZN4weft8ToStringB5cxx11ENS_8Schedule4KindE;
    _ZN4weft8ToStringB5cxx11ENS_9OptimizerE;
    _ZN4weft8ToStringB5cxx11ENS_9ReductionE;
    _ZN4weft8ToStringB5cxx11ERKNS_10TensorTypeE;
    _ZN4weft8ToStringB5cxx11ERKNS_11CompressionE;
    _ZN4weft8ToStringB5cxx11ERKNS_12VerifyReport10DifferenceE;
    _ZN4weft8ToStringB5cxx11ERKNS_12VerifyReport7SettingE;
    _ZN4weft8ToStringB5cxx11ERKNS_2OpE;
    _ZN4weft8ToStringB5cxx11ERKNS_5InputE;
    _ZN4weft8ToStringB5cxx11ESt4spanIKlLm18446744073709551615EE;
    _ZN4weft8ToStringB5cxx11Ed;
    /* weft::ToUnversionedDLPack */
    _ZN4weft19ToUnversionedDLPackERKNS_6TensorE;
    /* weft::Verify */
    _ZN4weft6VerifyERKNS_7ProgramERKSt3mapINSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEENS_6TensorESt4lessIvESaISt4pairIKS9_SA_EEERKSt6vectorIS9_SaIS9_EERKNS_13VerifyOptionsE;
    /* weft::Widened */
    _ZN4weft7WidenedENS_8DataTypeE;
    /* weft::WithRandomState */
    _ZN4weft15WithRandomStateENS_7ProgramERKNS_10OpRegistryEm;
    /* weft::WithRunningStatistics */
    _ZN4weft21WithRunningStatisticsERKNS_7ProgramE;
  local:
    *;
};
