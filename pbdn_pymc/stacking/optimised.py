MAPTrainer = PaperSGDTrainer = SGDTrainer = None
